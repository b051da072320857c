"""An episode in simulated time, through the real controller, as fast as the computer allows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kemo_ros.control.chunk import Chunk
from kemo_ros.control.controller import Controller
from kemo_ros.sim.compiled_limiter import CompiledLimiter
from kemo_ros.sim.disturbance import UNDISTURBED, Disturbance
from kemo_ros.sim.expert import Expert
from kemo_ros.sim.interference import Interference, Targets
from kemo_ros.sim.task import Task
from kemo_ros.sim.world import PHYSICS_RATE_HZ


class Lockstep:
    """Steps a task that has just been reset, with its disturbance."""

    def __init__(self, task: Task) -> None:
        self.task, self.world = task, task.world
        self.period_s = 1 / self.world.robot.step_rate_hz
        self.controller = Controller(self.world.robot, self.world.joints, 0.0, limiter=CompiledLimiter)
        self._joint_names = self.world.robot.joint_names
        self._ticks = self._working_steps = 0
        self._interference = Interference(task)
        self._script: Targets = iter(())
        self._target = self.controller.command
        self._scripted = self._next_scripted()

    @property
    def time_s(self) -> float:
        return self._ticks / PHYSICS_RATE_HZ

    @property
    def interrupted(self) -> bool:
        """Whether a script has the arms for the next step. It drops chunks, and stops the task's clock."""
        return self._scripted is not None

    def advance(self) -> None:
        """Run the controller and the physics for one step, then score it."""
        if self._scripted is None:
            self._run_ticks()
            self._working_steps += 1
            self.task.score(self._working_steps / self.world.robot.step_rate_hz)
        else:
            self.controller.hold()
            self._aim(self._scripted)
            self._run_ticks()
            self.controller.hold()
        self._scripted = self._next_scripted()

    def follow(self, target: np.ndarray) -> None:
        """Advance, with joint targets that move to `target` over the step."""
        if not self.interrupted:
            self._aim(target)
        self.advance()

    def _aim(self, target: np.ndarray) -> None:
        previous, self._target = self._target, target
        # A third row keeps the chunk alive to the end of the step, whatever the rounding.
        rows = np.array([previous, target, 2 * target - previous])
        self.controller.submit(Chunk(self.time_s, self.period_s, rows), self._joint_names, blend_s=0.0)

    def _run_ticks(self) -> None:
        for _ in range(PHYSICS_RATE_HZ // self.world.robot.step_rate_hz):
            self._ticks += 1
            self.world.command(self.controller.tick(self.time_s))
            self.world.tick()

    def _next_scripted(self) -> np.ndarray | None:
        if (target := next(self._script, None)) is not None or self.task.progress.done:
            return target
        if script := self._interference.before_step(self.controller.command):
            self._script, self._target = script, self.controller.command
        return next(self._script, None)


@dataclass(frozen=True)
class ExpertStep:
    joints: np.ndarray
    action: np.ndarray  # the command in force, after limits
    perturbed: bool  # a shove or an interruption went into this command


def play_expert(
    task: Task,
    seed: int,
    stream: int,
    shoves: bool,
    disturbance: Disturbance = UNDISTURBED,
    hidden_seed: int | None = None,
) -> Iterator[ExpertStep]:
    """Let the expert play scene `seed`. The world stands still while each step is being consumed."""
    rng = task.reset(seed, stream, disturbance, hidden_seed)
    run, expert = Lockstep(task), Expert(task.world, rng, shoves, task.pace)
    for _ in task.demonstrate(expert):
        while run.interrupted:
            yield ExpertStep(task.world.joints, run.controller.command, True)
            run.advance()
        yield ExpertStep(task.world.joints, run.controller.command, expert.perturbed)
        if task.progress.failure:
            return
        run.follow(expert.targets())
