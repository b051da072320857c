"""An episode in simulated time, through the real controller, as fast as the computer allows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kemo_ros.control.chunk import Chunk
from kemo_ros.control.controller import Controller
from kemo_ros.sim.expert import Expert
from kemo_ros.sim.task import Task
from kemo_ros.sim.world import PHYSICS_RATE_HZ


class Lockstep:
    """Steps a task that has just been reset."""

    def __init__(self, task: Task) -> None:
        self.task, self.world = task, task.world
        self.period_s = 1 / self.world.robot.step_rate_hz
        self.controller = Controller(self.world.robot, self.world.joints, 0.0)
        self._ticks = 0

    @property
    def time_s(self) -> float:
        return self._ticks / PHYSICS_RATE_HZ

    def advance(self) -> None:
        """Run the controller and the physics for one step, then score it."""
        for _ in range(PHYSICS_RATE_HZ // self.world.robot.step_rate_hz):
            self._ticks += 1
            self.world.command(self.controller.tick(self.time_s))
            self.world.tick()
        self.task.score(self.time_s)


@dataclass(frozen=True)
class ExpertStep:
    joints: np.ndarray
    action: np.ndarray  # the command in force, after limits
    perturbed: bool  # a shove went into this command


def play_expert(task: Task, seed: int, stream: int, shoves: bool) -> Iterator[ExpertStep]:
    """Let the expert play scene `seed`. The world stands still while each step is being consumed."""
    rng = task.reset(seed, stream)
    run, expert = Lockstep(task), Expert(task.world, rng, shoves)
    target = run.controller.command
    for _ in task.demonstrate(expert):
        yield ExpertStep(task.world.joints, run.controller.command, expert.perturbed)
        if task.progress.failure:
            return
        previous, target = target, expert.targets()
        # A third row keeps the chunk alive to the end of the step, whatever the rounding.
        rows = np.array([previous, target, 2 * target - previous])
        run.controller.submit(
            Chunk(run.time_s, run.period_s, rows), task.world.robot.joint_names, blend_s=0.0
        )
        run.advance()
