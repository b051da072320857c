"""Scores a policy, or the expert, over many scenes."""

import functools
from dataclasses import dataclass
from pathlib import Path

from kemo_ros.evaluation.episode import PolicyEpisode
from kemo_ros.parallel import run_all
from kemo_ros.robot import Robot
from kemo_ros.runtime.bundle import Bundle
from kemo_ros.runtime.policy import Policy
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
) -> list[Outcome]:
    """One outcome per seed, whatever the number of workers. With no model, the expert plays."""
    find_task(task_name)
    if model:
        Bundle.load(model).check_fits(Robot.load())
    job = functools.partial(_play, task_name, model, engine, stream)
    try:
        return list(run_all(job, seeds, "episodes", workers))
    finally:
        _load.cache_clear()


@functools.cache
def _load(task_name: str, model: Path | None, engine: str) -> tuple[Task, Policy | None]:
    return find_task(task_name)(Robot.load()), Policy(Bundle.load(model), engine) if model else None


def _play(task_name: str, model: Path | None, engine: str, stream: int, seed: int) -> Outcome:
    task, policy = _load(task_name, model, engine)
    if policy:
        episode = PolicyEpisode(task, policy, task.reset(seed, stream))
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
