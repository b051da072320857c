"""The last check before real arms. It trusts no publisher, our own controller included."""

import numpy as np

from kemo_ros.control.controller import MAX_TICK_PERIODS
from kemo_ros.control.pilot import SAG_S
from kemo_ros.errors import KemoError
from kemo_ros.robot import Robot

# Commands start from an earlier reading, which differs from the newest by the sensor's noise.
_NOISE_SHARE_OF_STEP = 0.1


class Gate:
    def __init__(self, robot: Robot, held: np.ndarray | None = None) -> None:
        """`held` is the command that the arms were found holding."""
        self._names = robot.joint_names
        self._lower = np.array([joint.lower for joint in robot.joints])
        self._upper = np.array([joint.upper for joint in robot.joints])
        step_s = max(SAG_S, (MAX_TICK_PERIODS + 1) / robot.control_rate_hz)
        self._max_step = step_s * np.array([joint.max_velocity for joint in robot.joints])
        self._last = held
        self._found = np.full(len(robot.joints), np.inf)  # the least that each has been out of range

    def admit(self, command: np.ndarray, measured: np.ndarray) -> None:
        """Raise KemoError unless `command` is in range, and near the last one or the arms."""
        last = measured if self._last is None else self._last
        step = np.minimum(np.abs(command - last), np.abs(command - measured))
        for joint in np.flatnonzero(~(step <= self._max_step)):
            raise KemoError(f"{self._names[joint]} would jump by {step[joint]:.2f}")
        # A joint found outside its range may stay there, or come back.
        self._found = np.minimum(self._found, self._excess(last))
        allowed = self._found + _NOISE_SHARE_OF_STEP * self._max_step
        for joint in np.flatnonzero(self._excess(command) > allowed):
            raise KemoError(f"{self._names[joint]} would leave its range, at {command[joint]:.2f}")
        self._last = command

    def _excess(self, positions: np.ndarray) -> np.ndarray:
        return np.maximum(np.maximum(self._lower - positions, positions - self._upper), 0.0)
