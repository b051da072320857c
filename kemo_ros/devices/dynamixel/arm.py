"""What leaders and followers share: opening, and reading through brief silences."""

import time
from abc import abstractmethod
from contextlib import ExitStack
from pathlib import Path
from typing import ClassVar

import numpy as np

from kemo_ros.devices.dynamixel import table
from kemo_ros.devices.dynamixel.bus import Bus, Values
from kemo_ros.devices.dynamixel.calibration import Calibration, find_servos
from kemo_ros.devices.dynamixel.wiring import DynamixelWiring
from kemo_ros.devices.interfaces import Device, DeviceError, Reading
from kemo_ros.robot import Robot

HOLD_S = 0.25  # how long the last reading stands in for missing ones
_ALERT_PERIOD_S = 1.0


def alert_error(device: str, servo: int, alert: str) -> DeviceError:
    remedy = "check the power supply" if "voltage" in alert else "remove the load and let the servo cool"
    next_step = f"{remedy}, then support the arm and switch its power off and on"
    return DeviceError(device, f"servo {servo} reports a hardware alert: {alert}", next_step)


class Arm(Device):
    role: ClassVar[str]

    def __init__(self, wiring: DynamixelWiring, robot: Robot, calibration: Path) -> None:
        self._name, self._wiring, self._joints = self.label(wiring), wiring, robot.joints_of(wiring)
        self._calibration = Calibration.load(self._name, calibration, wiring, self._joints)
        self._silent_since: float | None = None
        self._alerts_due = 0.0
        self._bus = Bus(self._name, wiring)
        self.counters = self._bus.counters
        with ExitStack() as on_error:
            on_error.callback(self._bus.close)
            self._calibration.check_servos(self._name, find_servos(self._bus, wiring))
            self._check_alerts()
            self._start()
            self._accept(self._bus.read(table.POSITION))
            on_error.pop_all()

    @classmethod
    def label(cls, wiring: DynamixelWiring) -> str:
        return f"{cls.role} {wiring.name}"

    def read(self) -> Reading:
        asked = time.monotonic()
        if (ticks := self._bus.poll(table.POSITION)) is not None:
            self._silent_since = None
            self._accept(ticks)
            self._check_alerts()
            return self._reading
        self._silent_since = self._silent_since or asked
        if time.monotonic() - self._silent_since > HOLD_S:
            raise self._bus.silence()
        self.counters["held"] += 1
        return self._reading

    def close(self) -> None:
        self._bus.close()

    def _accept(self, ticks: Values) -> None:
        self._reading = Reading(self._bus.stamp_ns, self._positions(self._by_joint(ticks)))

    def _by_joint(self, values: Values) -> np.ndarray:
        return np.array([values[servo] for servo in self._wiring.ids])

    def _check_alerts(self) -> None:
        # The flag stays up until a power cycle, so a harmless alert is not looked up on every read.
        if self._bus.alerting and time.monotonic() >= self._alerts_due:
            for servo, alert in self._bus.alerts().items():
                self._on_alert(servo, alert)
            self._alerts_due = time.monotonic() + _ALERT_PERIOD_S

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def _positions(self, ticks: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _on_alert(self, servo: int, alert: str) -> None: ...
