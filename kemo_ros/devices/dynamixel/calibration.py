"""The calibration file, and the map it gives between servo ticks and the robot file's units."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import numpy as np
import yaml
from pydantic import Field, model_validator

from kemo_ros.devices.dynamixel import table
from kemo_ros.devices.dynamixel.bus import Bus
from kemo_ros.devices.dynamixel.wiring import DynamixelWiring
from kemo_ros.devices.interfaces import DeviceError
from kemo_ros.errors import FileError
from kemo_ros.files import staged
from kemo_ros.robot import Joint
from kemo_ros.settings import Settings

RECALIBRATE = "run `kemo calibrate`"
# Shorter travel is mostly backlash; with longer, open and closed look alike after a power cycle.
GRIPPER_TRAVEL_TICKS = range(100, 3600)


class Servo(Settings):
    """What tells a servo from a replacement, and from another arm's."""

    id: int
    model: int
    reverse_mode: bool


class JointCalibration(Settings):
    joint: str
    servo: Servo
    reversed: bool
    zero_ticks: int = Field(ge=0, lt=table.TURN_TICKS)  # at angle 0, or with the gripper closed
    travel_ticks: int | None = None  # a gripper's, from closed to open

    @model_validator(mode="after")
    def _check_travel(self) -> Self:
        if self.travel_ticks is not None and abs(self.travel_ticks) not in GRIPPER_TRAVEL_TICKS:
            raise ValueError(f"{self.travel_ticks} ticks is not a gripper's travel")
        return self

    @property
    def ticks_per_unit(self) -> float:
        return self.travel_ticks or (-table.TICKS_PER_RAD if self.reversed else table.TICKS_PER_RAD)


class Calibration(Settings):
    format_version: Literal[1]
    port: str
    joints: tuple[JointCalibration, ...]

    def save(self, path: Path) -> None:
        with staged(path) as draft:
            draft.write_text(yaml.safe_dump(self.model_dump(mode="json", exclude_none=True), sort_keys=False))

    @classmethod
    def load(cls, device: str, path: Path, wiring: DynamixelWiring, joints: Sequence[Joint]) -> Self:
        """Read the file, and refuse one that was made for other wiring."""
        if not path.exists():
            raise DeviceError(device, f"not calibrated ({path} is missing)", RECALIBRATE)
        try:
            calibration = cls.read(path)
        except FileError as error:
            raise DeviceError(device, str(error), RECALIBRATE) from error
        entries = calibration.joints
        angles = [entry for entry in entries if entry.travel_ticks is None]
        agreements = {
            "port": calibration.port == wiring.port,
            "joints": tuple(entry.joint for entry in entries) == wiring.joints,
            "ids": tuple(entry.servo.id for entry in entries) == wiring.ids,
            "unit": [entry.joint for entry in angles] == [j.name for j in joints if j.unit == "rad"],
            "reversed": all(entry.reversed == (entry.servo.id in wiring.reversed) for entry in angles),
            "zero_ticks": all(wiring.zero_ticks in (None, entry.zero_ticks) for entry in angles),
        }
        for key, agrees in agreements.items():
            if not agrees:
                raise DeviceError(device, f"{path} was made before '{key}' changed", RECALIBRATE)
        return calibration

    def check_servos(self, device: str, servos: Sequence[Servo]) -> None:
        for entry, servo in zip(self.joints, servos, strict=True):
            if entry.servo != servo:
                what = "model" if entry.servo.model != servo.model else "drive mode"
                cause = f"servo {servo.id} has another {what} than when it was calibrated"
                raise DeviceError(device, cause, f"check that this is the right arm, then {RECALIBRATE}")


def find_servos(bus: Bus, wiring: DynamixelWiring) -> list[Servo]:
    """Identify each joint's servo."""
    models, drive_modes = bus.identify(), bus.read(table.DRIVE_MODE)
    for servo, offset in bus.read(table.HOMING_OFFSET, wiring.ids).items():
        # Zeros are whole quarter turns only on the servo's own scale.
        if offset:
            cause = f"servo {servo} has Homing Offset {offset}, left by another program"
            raise DeviceError(bus.device, cause, "set it to 0 in Dynamixel Wizard")
    return [
        Servo(id=servo, model=models[servo], reverse_mode=bool(drive_modes[servo] & table.REVERSE_BIT))
        for servo in wiring.ids
    ]


class Scale:
    """Ticks to positions and back. Arrays hold one value for each joint."""

    def __init__(
        self, entries: Sequence[JointCalibration], joints: Sequence[Joint], ticks: np.ndarray
    ) -> None:
        """A servo forgets whole turns without power, so take the turn that puts `ticks` within the limits."""
        self.ticks_per_unit = np.array([entry.ticks_per_unit for entry in entries])
        self.grippers = np.array([entry.travel_ticks is not None for entry in entries])
        self._lowest = np.where(self.grippers, 0, -np.inf)
        self._highest = np.where(self.grippers, 1, np.inf)
        zeros = np.array([entry.zero_ticks for entry in entries])
        middles = zeros + self.ticks_per_unit * [_middle(joint) for joint in joints]
        self._zeros = zeros + table.TURN_TICKS * np.round((ticks - middles) / table.TURN_TICKS)

    def positions(self, ticks: np.ndarray) -> np.ndarray:
        return self._within_travel((ticks - self._zeros) / self.ticks_per_unit)

    def ticks(self, positions: np.ndarray) -> np.ndarray:
        return np.rint(self._zeros + self._within_travel(positions) * self.ticks_per_unit)

    def _within_travel(self, positions: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(positions, self._lowest), self._highest)


def _middle(joint: Joint) -> float:
    """The middle of the one turn that a joint is assumed to start in."""
    if joint.unit == "opening":
        return 0.5
    if joint.upper - joint.lower <= math.tau:
        return (joint.lower + joint.upper) / 2
    return min(max(joint.home, joint.lower + math.pi), joint.upper - math.pi)
