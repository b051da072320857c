"""Scripted demonstrations, written as a LeRobot dataset."""

import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from kemo_ros.data.footage import Footage, film
from kemo_ros.data.layout import ACTION, PERTURBED, STATE
from kemo_ros.data.schema import Schema
from kemo_ros.data.writer import DatasetWriter
from kemo_ros.errors import KemoError
from kemo_ros.files import require_unused, staged
from kemo_ros.parallel import run_all
from kemo_ros.robot import Robot
from kemo_ros.sim.disturbance import UNDISTURBED, training_disturbance
from kemo_ros.sim.lockstep import ExpertStep, play_expert
from kemo_ros.sim.render import Poses
from kemo_ros.sim.task import DEMONSTRATION, EVALUATION, Task, find_task, shared_task

Played = list[tuple[ExpertStep, Poses]]
Play = Callable[[Task, int], Played]


_TRIES = 5


def record_demos(
    task_names: Sequence[str],
    out: Path,
    episodes: int,
    seed: int,
    disturbed: bool = True,
    workers: int | None = None,
) -> int:
    """Write `episodes` successful demonstrations of each task, taking turns. Returns the number of frames."""
    play = functools.partial(_filmable, disturbed)
    return _write(play, task_names, range(seed, seed + episodes), out, workers)


def record_examples(task_names: Sequence[str], out: Path, episodes: int, seed: int) -> int:
    """Write the examples that go with evaluation scenes, and none of those scenes' own work."""
    for name in task_names:
        if not find_task(name).has_example:
            raise KemoError(f"the task '{name}' has no example to follow")
    return _write(_example, task_names, range(seed, seed + episodes), out, None)


def _write(play: Play, names: Sequence[str], seeds: range, out: Path, workers: int | None) -> int:
    require_unused(out)
    schema, jobs = Schema.of(Robot.load(), flags=(PERTURBED,)), list(itertools.product(seeds, names))
    with staged(out) as root, DatasetWriter(root, schema) as writer:
        job = functools.partial(_record, play, writer.drafts, schema)
        for episode in run_all(job, jobs, "demonstrations", workers):
            writer.add(*episode)
    return writer.frames


def _record(
    play: Play, drafts: Path, schema: Schema, job: tuple[int, str]
) -> tuple[str, dict[str, np.ndarray], Footage]:
    seed, task = job[0], shared_task(job[1])
    steps, poses = zip(*play(task, seed), strict=True)
    columns = {
        STATE: np.array([step.joints for step in steps], np.float32),
        ACTION: np.array([step.action for step in steps], np.float32),
        PERTURBED: np.array([step.perturbed for step in steps]),
    }
    return task.instruction, columns, film(drafts, schema, map(task.world.render, poses))


def demonstration[Note](
    task: Task, seed: int, note: Callable[[], Note], disturbed: bool = True
) -> list[tuple[ExpertStep, Note]]:
    """A successful run, with what `note` says at each step."""
    for scene in range(seed * _TRIES, (seed + 1) * _TRIES):
        disturbance = training_disturbance(DEMONSTRATION, scene) if disturbed else UNDISTURBED
        played = [(step, note()) for step in play_expert(task, scene, DEMONSTRATION, True, disturbance)]
        if task.progress.success:
            return played
    raise KemoError(f"the expert failed {_TRIES} scenes in a row: {task.progress.failure}")


def _filmable(disturbed: bool, task: Task, seed: int) -> Played:
    return demonstration(task, seed, task.world.poses, disturbed)


def _example(task: Task, seed: int) -> Played:
    steps = play_expert(task, seed, EVALUATION, shoves=False)
    return [(step, task.world.poses()) for step in itertools.takewhile(lambda step: step.perturbed, steps)]
