"""Carries out a task's disturbance, whoever is doing the task."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from kemo_ros.sim.arm import SIDES, arm_joints
from kemo_ros.sim.expert import Expert
from kemo_ros.sim.task import Task

Targets = Iterator[np.ndarray]  # joints, once per step

_FIRST_PAUSE_S = (0.5, 4.0)  # so that even the shortest task has one
_PAUSE_GAP_S = (8.0, 16.0)
_CLEAR_M = 0.12  # a tool this high is clear of every prop
_LEFT_AIR_M = ((0.18, 0.08, 0.145), (0.32, 0.3, 0.17))  # opposite corners; the right arm's are mirrored
_LEG_S = (1.5, 3.0)
_GRIPPER_SHARE = 0.25  # of the legs, for each gripper, that open or close it
_SETTLE_S = 0.3


class Interference:
    """Made for a task that has just been reset. A script that takes the arms ends where it began."""

    def __init__(self, task: Task) -> None:
        self._task, self._world, self._disturbance = task, task.world, task.disturbance
        self._rng, self._rate_hz = task.disturbance_rng(), task.world.robot.step_rate_hz
        disturbance = task.disturbance
        carried = [index for index, move in enumerate(task.moves) if not move.grip.slides]
        self._slip_move = int(self._rng.choice(carried)) if disturbance.failed_grasp else -1
        self._gripped = False
        self._pause_at_s = (
            task.wait_s + self._rng.uniform(*_FIRST_PAUSE_S) if disturbance.pause_s else math.inf
        )
        self._unrelated_due = disturbance.unrelated_s > 0
        self._example_due = task.has_example and not disturbance.no_example

    def before_step(self, command: np.ndarray) -> Targets | None:
        """Call before each working step. Returns the script that takes the arms now, if one does."""
        task = self._task
        if self._example_due:  # first, as slippery fingers would never finish it
            self._example_due = False
            task.lay_out(example=True)
            return self._example(command)
        if self._slip_move >= 0:
            self._update_slip()
        if self._unrelated_due and self._between_seeing_and_needing():
            self._unrelated_due = False
            return self._unrelated_motion(command)
        if task.elapsed_s >= self._pause_at_s:
            self._pause_at_s += self._rng.uniform(*_PAUSE_GAP_S)
            return self._glide(command, command, self._disturbance.pause_s)
        return None

    def _update_slip(self) -> None:
        """The fingers have no friction from the move's start until they have gripped its prop and lost it."""
        if self._task.moves_done < self._slip_move:
            return
        prop = self._task.moves[self._slip_move].prop
        self._gripped |= self._world.gripped(prop)
        over = (self._gripped and not self._world.touched(prop)) or self._task.moves_done > self._slip_move
        self._world.make_slippery(not over)
        if over:
            self._slip_move = -1

    def _between_seeing_and_needing(self) -> bool:
        task = self._task
        if task.moves_done < task.recall_move or task.elapsed_s < task.wait_s:
            return False
        return all(self._world.tool_m(arm)[2] > _CLEAR_M for arm in range(len(SIDES)))

    def _example(self, start: np.ndarray) -> Targets:
        expert = Expert(self._world, self._rng, shoves=False, pace=self._task.pace)
        target = start
        for _ in islice(expert.perform(self._task.moves), round(self._task.time_limit_s * self._rate_hz)):
            yield (target := expert.targets())
        yield from self._glide(target, start, _SETTLE_S)
        self._task.lay_out()

    def _unrelated_motion(self, start: np.ndarray) -> Targets:
        """Both arms visit random points above the props, and open and close their grippers."""
        rng, pose, left_s = self._rng, start, self._disturbance.unrelated_s
        while left_s >= sum(_LEG_S):
            goal = pose.reshape(len(SIDES), -1).copy()
            for arm, mirror in enumerate((1, -1)):
                goal[arm, :-1] = arm_joints(arm, rng.uniform(*_LEFT_AIR_M) * (1, mirror, 1))
                if rng.random() < _GRIPPER_SHARE:
                    goal[arm, -1] = 0.2 if goal[arm, -1] > 0.5 else 1.0
            leg_s = round(rng.uniform(*_LEG_S) * self._rate_hz) / self._rate_hz
            yield from self._glide(pose, goal.ravel(), leg_s)
            pose, left_s = goal.ravel(), left_s - leg_s
        yield from self._glide(pose, start, left_s)

    def _glide(self, start: np.ndarray, end: np.ndarray, duration_s: float) -> Targets:
        for share in np.linspace(0.0, 1.0, round(duration_s * self._rate_hz) + 1)[1:]:
            yield start + share * share * (3 - 2 * share) * (end - start)
