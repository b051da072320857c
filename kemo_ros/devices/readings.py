"""Several arms, each on its own thread, seen as one robot."""

import math
import threading
from collections.abc import Callable, Sequence

import numpy as np

from kemo_ros.control.clock import SteadyClock
from kemo_ros.control.pilot import STALE_S
from kemo_ros.devices.interfaces import DeviceError, Reading
from kemo_ros.robot import Robot
from kemo_ros.step import NS_PER_S
from kemo_ros.wiring.arm import ArmWiring


class Readings:
    """Merges the arms' readings, and remembers their faults."""

    def __init__(
        self,
        robot: Robot,
        arms: Sequence[ArmWiring],
        clock: SteadyClock,
        publish: Callable[[int, np.ndarray], None],
    ) -> None:
        self._clock, self._publish = clock, publish
        self.columns = {arm.name: [robot.joint_names.index(name) for name in arm.joints] for arm in arms}
        self.positions = np.full(len(robot.joints), math.nan)
        self._stamps_ns = dict.fromkeys(self.columns, 0)
        self._unpublished: set[str] = set()
        self._lock = threading.Lock()
        self.faults: dict[str, DeviceError] = {}

    def take(self, name: str, reading: Reading) -> None:
        """Publish once every arm has been read anew. One stale arm silences all: half a robot is no use."""
        with self._lock:
            self.positions[self.columns[name]] = reading.positions
            self._stamps_ns[name] = self._clock.of_wall(reading.stamp_ns)
            self._unpublished.add(name)
            if len(self._unpublished) == len(self.columns) and not self.problem(STALE_S):
                self._unpublished.clear()
                self._publish(min(self._stamps_ns.values()), self.positions)

    def problem(self, max_age_s: float) -> str:
        for fault in list(self.faults.values()):
            return f"{fault} (reset tries again)"
        oldest_ns = self._clock.now_ns() - max_age_s * NS_PER_S
        return next(
            (f"no fresh reading from '{name}'" for name, ns in self._stamps_ns.items() if ns < oldest_ns), ""
        )
