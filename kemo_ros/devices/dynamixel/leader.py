"""A passive arm that a person moves. Nothing is ever written to it."""

import logging
from pathlib import Path

import numpy as np

from kemo_ros.devices.dynamixel import diagnosis, guide, table
from kemo_ros.devices.dynamixel.arm import Arm, alert_error
from kemo_ros.devices.dynamixel.bus import Bus
from kemo_ros.devices.dynamixel.calibration import Scale
from kemo_ros.devices.dynamixel.wiring import DynamixelLeaderWiring
from kemo_ros.devices.interfaces import DeviceError, Finding, Leader
from kemo_ros.robot import Robot

_log = logging.getLogger(__name__)
_REFOLD_TICKS = table.TURN_TICKS // 4


class DynamixelLeader(Arm, Leader):
    role = "leader"

    def _start(self) -> None:
        _check_limp(self._bus)
        self._raw = self._ticks = self._by_joint(self._bus.read(table.POSITION))
        self._scale = Scale(self._calibration.joints, self._joints, self._ticks)

    def _positions(self, ticks: np.ndarray) -> np.ndarray:
        moved = ticks - self._raw
        if np.abs(moved).max() > table.TURN_TICKS - _REFOLD_TICKS:
            # No hand is that quick: a dip in power restarted a servo, which forgot its whole turns.
            turns = np.where(np.abs(moved) > table.TURN_TICKS - _REFOLD_TICKS, moved / table.TURN_TICKS, 0)
            moved = moved - table.TURN_TICKS * np.round(turns)
            self.counters["restarted"] += 1
        self._raw, self._ticks = ticks, self._ticks + moved
        return self._scale.positions(self._ticks)

    def _on_alert(self, servo: int, alert: str) -> None:
        error = alert_error(self._name, servo, alert)
        if "encoder" in alert:
            raise error
        # The others concern the motor, which is off.
        if not self.counters[key := f"servo {servo} {alert}"]:
            self.counters[key] = 1
            _log.warning("%s", error)


def _check_limp(bus: Bus) -> None:
    # Releasing it here would drop it, and it may be a follower on the wrong port.
    for servo, torque in bus.read(table.TORQUE).items():
        if torque:
            next_step = "check that this is a leader, then support it and switch its power off and on"
            raise DeviceError(bus.device, f"servo {servo} has its torque on", next_step)


DEVICE = DynamixelLeader


def examine(wiring: DynamixelLeaderWiring, robot: Robot, calibration: Path) -> list[Finding]:
    return diagnosis.examine(
        DEVICE.label(wiring), wiring, robot, calibration, lambda bus, _: _check_limp(bus)
    )


def calibrate(wiring: DynamixelLeaderWiring, robot: Robot, calibration: Path, ask: guide.Ask) -> None:
    guide.calibrate(DEVICE.label(wiring), wiring, robot.joints_of(wiring), ask).save(calibration)
