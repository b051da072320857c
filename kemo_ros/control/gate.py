"""The last check before real arms. It trusts no publisher, our own controller included."""

import numpy as np

from kemo_ros.control.pilot import SAG_S, STALE_S
from kemo_ros.errors import KemoError
from kemo_ros.robot import Robot
from kemo_ros.step import NS_PER_S

_ROUNDING = 1e-6


class Gate:
    def __init__(self, robot: Robot) -> None:
        self._names = robot.joint_names
        self._lower = np.array([joint.lower for joint in robot.joints])
        self._upper = np.array([joint.upper for joint in robot.joints])
        self._max_velocity = np.array([joint.max_velocity for joint in robot.joints])
        self._last: tuple[int, np.ndarray] | None = None

    def admit(self, stamp_ns: int, command: np.ndarray, measured: np.ndarray, now_ns: int) -> None:
        """Raise KemoError unless `command` is fresh, in range, and near the last one or the arms."""
        if abs(age_s := (now_ns - stamp_ns) / NS_PER_S) > STALE_S:
            raise KemoError(f"it is stamped {age_s:.2f} s ago")
        last_ns, last = self._last or (stamp_ns, measured)
        elapsed_s = min(abs(stamp_ns - last_ns) / NS_PER_S, STALE_S)
        step = np.minimum(np.abs(command - last), np.abs(command - measured))
        for joint in np.flatnonzero(~(step <= self._max_velocity * max(1.5 * elapsed_s, SAG_S))):
            raise KemoError(f"{self._names[joint]} would jump by {step[joint]:.2f}")
        # A joint found outside its range may stay there, or come back.
        lower = np.minimum(self._lower, np.minimum(last, measured)) - self._slack(last_ns, stamp_ns)
        upper = np.maximum(self._upper, np.maximum(last, measured)) + self._slack(last_ns, stamp_ns)
        for joint in np.flatnonzero((command < lower) | (command > upper)):
            raise KemoError(f"{self._names[joint]} would leave its range, at {command[joint]:.2f}")
        self._last = (stamp_ns, command)

    def _slack(self, last_ns: int, stamp_ns: int) -> np.ndarray | float:
        """A stream starts from an earlier reading, which differs from the newest by the sensor's noise."""
        first = not 0 < stamp_ns - last_ns <= STALE_S * NS_PER_S
        return 0.1 * SAG_S * self._max_velocity if first else _ROUNDING
