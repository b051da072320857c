"""Scores a policy, or the expert, over many scenes."""

import functools
from dataclasses import dataclass
from pathlib import Path

from kemo_ros.evaluation.episode import PolicyEpisode
from kemo_ros.parallel import run_all
from kemo_ros.robot import Robot
from kemo_ros.runtime.bundle import Bundle
from kemo_ros.runtime.encoder import Encoder
from kemo_ros.runtime.policy import Policy, load_encoder, load_policy
from kemo_ros.sim.lockstep import play_expert
from kemo_ros.sim.task import EVALUATION, Task, find_task


@dataclass(frozen=True)
class Outcome:
    seed: int
    success: bool
    stages: int
    failure: str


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
    find_task(task_name)
    if model:
        Bundle.load(model).check_fits(Robot.load())
    job = functools.partial(_play, task_name, model, engine, stream, delay_s)
    try:
        return list(run_all(job, seeds, "episodes", workers))
    finally:
        _load.cache_clear()


@functools.cache
def _load(task_name: str, model: Path | None, engine: str) -> tuple[Task, tuple[Policy, Encoder] | None]:
    task = find_task(task_name)(Robot.load())
    if not model:
        return task, None
    bundle = Bundle.load(model)
    return task, (load_policy(bundle, engine), load_encoder(bundle, engine))


def _play(task_name: str, model: Path | None, engine: str, stream: int, delay_s: float, seed: int) -> Outcome:
    task, player = _load(task_name, model, engine)
    if player:
        episode = PolicyEpisode(task, *player, task.reset(seed, stream), delay_s)
        while not task.progress.done:
            episode.advance()
    else:
        for _ in play_expert(task, seed, stream, shoves=False):
            pass
    progress = task.progress
    return Outcome(
        seed,
        progress.success,
        progress.stages,
        "" if progress.success else progress.failure or "stopped early",
    )
