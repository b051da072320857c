"""A YAM leader. It floats under gravity compensation, and its handle's trigger leads the gripper."""

from pathlib import Path

from kemo_ros.devices.interfaces import Finding, Leader, Reading
from kemo_ros.devices.yam import findings
from kemo_ros.devices.yam.link import Link, base_config
from kemo_ros.devices.yam.wire import HANDLE
from kemo_ros.devices.yam.wiring import YamLeaderWiring
from kemo_ros.robot import Robot

_RELEASE_S = 0.5


class YamLeader(Leader):
    def __init__(self, wiring: YamLeaderWiring, robot: Robot, calibration: Path) -> None:
        device = f"leader {wiring.name}"
        self._link = Link(device, wiring, base_config(device, wiring, robot) | {"gripper": HANDLE})
        self.counters = self._link.counters

    def read(self) -> Reading:
        return self._link.read()

    def close(self) -> None:
        """Release it if it is folded. Otherwise it floats until someone lays it down."""
        if self._link.attached:
            self._link.park([], _RELEASE_S)


DEVICE = YamLeader


def examine(wiring: YamLeaderWiring, robot: Robot, calibration: Path) -> list[Finding]:
    return findings.examine(f"leader {wiring.name}", wiring)
