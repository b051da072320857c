"""A driven arm. Its torque comes on when it opens and is never cut, so closing or dying leaves it holding."""

import itertools
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from kemo_ros.devices.dynamixel import diagnosis, guide, table
from kemo_ros.devices.dynamixel.arm import Arm, alert_error
from kemo_ros.devices.dynamixel.bus import Bus
from kemo_ros.devices.dynamixel.calibration import Calibration
from kemo_ros.devices.dynamixel.enabling import Enabling
from kemo_ros.devices.dynamixel.wiring import DynamixelFollowerWiring
from kemo_ros.devices.interfaces import DeviceError, Finding, Follower, Reading
from kemo_ros.robot import Robot

AUDIT_PERIOD_S = 0.05


class DynamixelFollower(Arm, Follower):
    role = "follower"
    _wiring: DynamixelFollowerWiring

    def _start(self) -> None:
        self._servos = Enabling(self._bus, self._wiring, self._joints, self._calibration)
        self._goals = self._servos.by_servo(self._servos.enable())
        self._scale = self._servos.scale()
        self._confirmed = True
        self._audits = itertools.cycle((self._audit_torque, self._audit_goals))
        self._audit_due = 0.0

    def read(self) -> Reading:
        # One extra exchange at a time, so that no control period has to fit more.
        if self._silent_since is None and time.monotonic() >= self._audit_due:
            next(self._audits)()
            self._audit_due = time.monotonic() + AUDIT_PERIOD_S
        return super().read()

    @property
    def target(self) -> np.ndarray:
        return self._positions(np.array([self._goals[servo] for servo in self._wiring.ids]))

    def command(self, positions: np.ndarray) -> None:
        if np.shape(positions) != (len(self._joints),) or not np.isfinite(positions).all():
            cause = f"a command must be {len(self._joints)} finite positions"
            raise DeviceError(self._name, cause, "check what sends the commands")
        ticks = self._scale.ticks(positions).clip(self._servos.lowest_ticks, self._servos.highest_ticks)
        self._goals, self._confirmed = self._servos.by_servo(ticks), False
        self._bus.send(table.GOAL_POSITION, self._goals)

    def hold(self) -> None:
        # A lost command is mended by the next. The last has no next, so it is read back.
        if not self._confirmed:
            self._bus.write(table.GOAL_POSITION, self._goals)
            self._confirmed = True

    def close(self) -> None:
        with suppress(DeviceError):
            self.hold()
        self._confirmed = True
        super().close()

    def _positions(self, ticks: np.ndarray) -> np.ndarray:
        return self._scale.positions(ticks)

    def _on_alert(self, servo: int, alert: str) -> None:
        raise alert_error(self._name, servo, alert)

    def _audit_torque(self) -> None:
        """A servo that restarts comes back limp, and flags nothing."""
        torques = self._bus.poll(table.TORQUE) or {}
        self._check_alerts()
        for servo, torque in torques.items():
            if not torque:
                cause = f"servo {servo} has gone limp, as it does after a dip in power"
                raise DeviceError(self._name, cause, "check the power supply and cables, then start again")

    def _audit_goals(self) -> None:
        """A servo refuses a goal in silence."""
        if self._bus.poll(table.GOAL_POSITION) not in (None, self._goals):
            self._audit_torque()
            self.counters["rewritten"] += 1
            self._confirmed = False
            self.hold()


DEVICE = DynamixelFollower


def examine(wiring: DynamixelFollowerWiring, robot: Robot, calibration: Path) -> list[Finding]:
    def check_ready(bus: Bus, calibrated: Calibration) -> None:
        Enabling(bus, wiring, robot.joints_of(wiring), calibrated)

    return diagnosis.examine(DEVICE.label(wiring), wiring, robot, calibration, check_ready)


def calibrate(wiring: DynamixelFollowerWiring, robot: Robot, calibration: Path, ask: guide.Ask) -> None:
    joints = robot.joints_of(wiring)
    guide.calibrate(DEVICE.label(wiring), wiring, joints, ask, align_shadows=True).save(calibration)
