"""Scores policies, or the expert, over many scenes."""

import functools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kemo_ros.errors import KemoError
from kemo_ros.evaluation.episode import PolicyEpisode
from kemo_ros.evaluation.outcomes import Outcome, Results, Setup
from kemo_ros.evaluation.setups import EXPERT, Player, simulated_setup
from kemo_ros.parallel import run_all
from kemo_ros.robot import Robot
from kemo_ros.runtime.bundle import Bundle
from kemo_ros.runtime.encoder import Encoder
from kemo_ros.runtime.policy import Policy, load_encoder, load_policy
from kemo_ros.sim.disturbance import DISTURBANCES, UNDISTURBED
from kemo_ros.sim.lockstep import play_expert
from kemo_ros.sim.task import EVALUATION, Task, find_task

MAX_RUNS = 1_000_000
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cell:
    """One player on one task: a cell of the table."""

    setup: Setup
    model: Path | None  # None: the expert

    @classmethod
    def of(cls, task_name: str, bundle: Bundle | None, **conditions: object) -> Self:
        if not bundle:
            return cls(simulated_setup(EXPERT, task_name, **conditions), None)
        bundle.check_fits(Robot.load())
        bundle.check_instruction(find_task(task_name).instruction)
        return cls(simulated_setup(Player.of(bundle), task_name, **conditions), bundle.folder)


def evaluate(
    task_name: str,
    model: Path | None,
    seeds: range,
    engine: str = "auto",
    stream: int = EVALUATION,
    workers: int | None = None,
    delay_s: float = 0.0,
) -> list[Outcome]:
    """One outcome per seed, whatever the number of workers. With no model, the expert plays."""
    bundle = Bundle.load(model, Robot.load()) if model else None
    cell = Cell.of(task_name, bundle, engine=engine, stream=stream, delay_s=delay_s)
    return evaluate_cells([cell], seeds, Results(), workers)


def evaluate_cells(
    cells: Sequence[Cell], seeds: range, results: Results, workers: int | None = None
) -> list[Outcome]:
    """Every cell's outcome for every seed. Only those that `results` lacks are played, and added to it."""
    if (runs := len(cells) * len(seeds)) > MAX_RUNS:
        raise KemoError(f"that makes {runs} episodes, and one command plays at most {MAX_RUNS}")
    missing = [(cell, seed) for cell in cells for seed in seeds if (cell.setup, seed) not in results.outcomes]
    if len(missing) < runs:
        _log.info("%d of %d episodes have been played before", runs - len(missing), runs)
    try:
        for outcome in run_all(_score, missing, "episodes", workers):
            results.add(outcome)
    finally:
        forget_players()
    return [results.outcomes[cell.setup, seed] for cell in cells for seed in seeds]


def play(cell: Cell, seed: int) -> tuple[Task, PolicyEpisode | None, Iterator[object]]:
    """A scene about to be played, and an iterator that plays it a step at a time. It always plays alike."""
    setup, task = cell.setup, _task(cell.setup.task)
    disturbance = DISTURBANCES[setup.disturbance] if setup.disturbance else UNDISTURBED
    if not cell.model:
        return task, None, play_expert(task, seed, setup.stream, False, disturbance)
    rng = task.reset(seed, setup.stream, disturbance)
    episode = PolicyEpisode(task, *_player(cell.model, setup.engine), rng, setup.delay_s)
    return task, episode, _steps(task, episode)


def _steps(task: Task, episode: PolicyEpisode) -> Iterator[None]:
    while not task.progress.done:
        episode.advance()
        yield


def forget_players() -> None:
    """A folder may hold another model next time."""
    _player.cache_clear()


@functools.cache
def _task(name: str) -> Task:
    return find_task(name)(Robot.load())


@functools.lru_cache(1)  # a large policy leaves no room for a second
def _player(model: Path, engine: str) -> tuple[Policy, Encoder | None]:
    bundle = Bundle.load(model, Robot.load())
    return load_policy(bundle, engine), load_encoder(bundle, engine)


def _score(job: tuple[Cell, int]) -> Outcome:
    cell, seed = job
    task, episode, steps = play(cell, seed)
    duration_s = sum(1 for _ in steps) / task.world.robot.step_rate_hz
    progress = task.progress
    return Outcome(
        setup=cell.setup,
        seed=seed,
        stages=progress.stages,
        failure="" if progress.success else progress.failure or "stopped early",
        duration_s=round(duration_s, 2),
        keyframes=episode.keyframes if episode else 0,
    )
