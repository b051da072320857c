"""Two ways for leaders to take the arms without a jump. Each turns leader positions into targets."""

import numpy as np

from kemo_ros.robot import Robot, is_gripper

SLOW_SPEED = 0.15  # share of the velocity limits for moves that nobody is steering
_NEAR_SHARE_OF_RANGE = 0.02


class Ramp:
    """The followers move slowly to the leaders' pose, then track it."""

    def __init__(self, robot: Robot) -> None:
        self._lower = np.array([joint.lower for joint in robot.joints])
        self._upper = np.array([joint.upper for joint in robot.joints])
        self._near = _NEAR_SHARE_OF_RANGE * (self._upper - self._lower)
        self.engaged = False

    def target(self, leader: np.ndarray, command: np.ndarray) -> np.ndarray:
        if not self.engaged:
            self.engaged = bool((np.abs(leader.clip(self._lower, self._upper) - command) <= self._near).all())
        return leader


class Clutch(Ramp):
    """The followers stay where they are and copy the leaders' motion from there.

    A gripper keeps what it holds until its leader's trigger meets that opening, then follows it.
    """

    def __init__(self, robot: Robot) -> None:
        super().__init__(robot)
        self._grippers = np.array([is_gripper(name) for name in robot.joint_names])
        self._waiting = self._grippers.copy()
        self._first_gap = np.zeros(len(robot.joints))

    def target(self, leader: np.ndarray, command: np.ndarray) -> np.ndarray:
        gap = command - leader
        if not self.engaged:
            self._first_gap, self.engaged = gap, True
        self._waiting &= gap * np.sign(self._first_gap) > self._near
        return np.where(self._waiting, command, leader + self._first_gap * ~self._grippers)
