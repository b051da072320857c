"""A task played in the live graph, where the expert can stand in for the leader arms."""

from collections.abc import Iterator

import numpy as np

from kemo_ros.sim.expert import Expert
from kemo_ros.sim.task import DEMONSTRATION, EVALUATION, Task
from kemo_ros.sim.world import PHYSICS_RATE_HZ


class LiveTask:
    def __init__(self, task: Task, demonstrating: bool) -> None:
        self.task, self._demonstrating = task, demonstrating
        self.ticks_per_step = PHYSICS_RATE_HZ // task.world.robot.step_rate_hz
        self.reset(0)

    def reset(self, seed: int) -> None:
        rng = self.task.reset(seed, DEMONSTRATION if self._demonstrating else EVALUATION)
        expert = Expert(self.task.world, rng, shoves=False, pace=self.task.pace)
        self._script: Iterator[np.ndarray] = (expert.targets() for _ in self.task.demonstrate(expert))
        self._before = self._target = self.task.world.joints
        self.steps = 0
        self.done = False

    def step(self) -> None:
        """Score one running step. A demonstration lasts until the expert is home again."""
        self.steps += 1
        progress = self.task.score(self.steps / self.task.world.robot.step_rate_hz)
        self.done = progress.done
        if self._demonstrating:
            target = next(self._script, None)
            self._before, self._target = self._target, self._target if target is None else target
            self.done = target is None or bool(progress.failure)

    def rest(self) -> None:
        self._before = self._target

    def leader(self, ticks_into_step: int) -> np.ndarray:
        return self._before + (self._target - self._before) * ticks_into_step / self.ticks_per_step
