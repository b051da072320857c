"""Scripted demonstrations, written as a LeRobot dataset."""

import functools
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
from kemo_ros.sim.lockstep import play_expert
from kemo_ros.sim.task import DEMONSTRATION, find_task

_TRIES = 5


def record_demos(task_name: str, out: Path, episodes: int, seed: int, workers: int | None = None) -> int:
    """Write `episodes` successful demonstrations and return the number of frames."""
    instruction = find_task(task_name).instruction
    require_unused(out)
    schema = Schema.of(Robot.load(), flags=(PERTURBED,))
    with staged(out) as root, DatasetWriter(root, schema) as writer:
        job = functools.partial(_record, task_name, writer.drafts, schema, seed)
        for columns, footage in run_all(job, range(episodes), "demonstrations", workers):
            writer.add(instruction, columns, footage)
    return writer.frames


def _record(
    task_name: str, drafts: Path, schema: Schema, seed: int, episode: int
) -> tuple[dict[str, np.ndarray], Footage]:
    robot = Robot.load()
    task = find_task(task_name)(robot)
    for attempt in range(_TRIES):
        scene = (seed + episode) * _TRIES + attempt
        played = [(step, task.world.poses()) for step in play_expert(task, scene, DEMONSTRATION, shoves=True)]
        if task.progress.success:
            break
    else:
        raise KemoError(f"the expert failed {_TRIES} scenes in a row: {task.progress.failure}")
    footage = film(drafts, schema, (task.world.render(poses) for _, poses in played))
    columns = {
        STATE: np.array([step.joints for step, _ in played], np.float32),
        ACTION: np.array([step.action for step, _ in played], np.float32),
        PERTURBED: np.array([step.perturbed for step, _ in played]),
    }
    return columns, footage
