"""A follower's calibration: its gripper motor's angle at each end."""

from pathlib import Path
from typing import Literal, Self

import yaml
from pydantic import model_validator

from kemo_ros.devices.interfaces import DeviceError
from kemo_ros.devices.yam.wiring import GripperModel, YamFollowerWiring
from kemo_ros.files import staged
from kemo_ros.settings import Settings

# From i2rt's gripper configurations.
_STROKES_RAD = {"linear_4310": 6.57, "linear_3507": 6.57, "crank_4310": 2.83, "flexible_4310": 6.57}
_STROKE_TOLERANCE = 0.25


class GripperCalibration(Settings):
    format_version: Literal[1]
    gripper: GripperModel
    closed_rad: float
    open_rad: float

    @model_validator(mode="after")
    def _check_stroke(self) -> Self:
        stroke, expected = abs(self.closed_rad - self.open_rad), _STROKES_RAD[self.gripper]
        if abs(stroke / expected - 1) > _STROKE_TOLERANCE:
            raise ValueError(f"a stroke of {stroke:.2f} rad, where a {self.gripper} has about {expected}")
        return self

    @classmethod
    def load(cls, device: str, wiring: YamFollowerWiring, path: Path) -> Self:
        if not path.exists():
            raise DeviceError(device, "its gripper is not calibrated", "run `kemo calibrate`")
        calibration = cls.read(path)
        if calibration.gripper != wiring.gripper:
            raise DeviceError(
                device, f"it was calibrated with a {calibration.gripper}", "run `kemo calibrate`"
            )
        return calibration

    def save(self, path: Path) -> None:
        with staged(path) as draft:
            draft.write_text(yaml.safe_dump(self.model_dump(), sort_keys=False))
