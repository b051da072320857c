"""What a simulated task supplies. Each is one file in `tasks/`, found by its name."""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kemo_ros.errors import KemoError, unknown
from kemo_ros.robot import Robot
from kemo_ros.sim import tasks
from kemo_ros.sim.expert import Expert, Move, home_joints
from kemo_ros.sim.world import World

# Each use draws scenes from its own random stream, so no seed can put an evaluation scene in training.
EVALUATION, DEMONSTRATION, PRETRAINING, VALIDATION = range(4)


@dataclass(frozen=True)
class Progress:
    stages: int = 0  # completed in order, before the first error
    failure: str = ""
    success: bool = False

    @property
    def done(self) -> bool:
        return self.success or bool(self.failure)


class Task(ABC):
    instruction: ClassVar[str]
    stages: ClassVar[tuple[str, ...]]
    time_limit_s: ClassVar[float]
    props_xml: ClassVar[str]
    prop_kinds: ClassVar[tuple[tuple[str, ...], ...]]  # names of the props that look alike, kind by kind

    def __init__(self, robot: Robot) -> None:
        self.world = World(robot, self.props_xml)
        self.progress = Progress()

    def reset(self, seed: int, stream: int = EVALUATION) -> np.random.Generator:
        """Lay out scene `seed`, and return the generator for the episode's other random choices."""
        rng = np.random.default_rng([stream, seed])
        self.world.clear()
        self.world.set_joints(home_joints(rng))
        self.arrange(rng)
        self.world.refresh()
        self.progress = Progress()
        return rng

    def score(self, elapsed_s: float) -> Progress:
        """Update and return the progress; call once per step."""
        if not self.progress.done:
            stage = self.progress.stages
            failure = self.mistake(stage)
            stage += not failure and self.completed(stage)
            success = stage == len(self.stages)
            if not (success or failure) and elapsed_s >= self.time_limit_s:
                failure = f"ran out of time at '{self.stages[stage]}'"
            self.progress = Progress(stage, failure, success)
        return self.progress

    @abstractmethod
    def arrange(self, rng: np.random.Generator) -> None:
        """Place the props at random."""

    @abstractmethod
    def completed(self, stage: int) -> bool:
        """Whether the scene now shows `stage` done."""

    @abstractmethod
    def mistake(self, stage: int) -> str:
        """What has gone wrong while `stage` was due, or an empty string."""

    @abstractmethod
    def demonstrate(self, expert: Expert) -> Move:
        """The expert's script."""


def task_names() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(tasks.__path__)]


def find_task(name: str) -> type[Task]:
    if name not in task_names():
        raise KemoError(unknown("task", name, task_names()))
    task: type[Task] = importlib.import_module(f"{tasks.__name__}.{name.replace('-', '_')}").TASK
    return task
