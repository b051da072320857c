"""The robot file: joints with their limits, cameras and rates."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from kemo_ros.errors import KemoError
from kemo_ros.resources import SHARE
from kemo_ros.settings import Settings

SIM_ROBOT = SHARE / "config" / "robots" / "sim.yaml"


def is_gripper(joint_name: str) -> bool:
    """Datasets mark a gripper only by its name, so robot files do the same."""
    return "gripper" in joint_name.lower()


class Joint(Settings):
    """One joint. Limits are in `unit`, per second and per second squared."""

    name: str
    unit: Literal["rad", "m", "opening"] = "rad"  # opening: 0 closed, 1 open
    lower: float
    upper: float
    max_velocity: PositiveFloat
    max_acceleration: PositiveFloat
    home: float

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if not self.lower <= self.home <= self.upper:
            raise ValueError(f"{self.name} needs lower <= home <= upper")
        return self


class Camera(Settings):
    name: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")  # becomes part of a topic name
    width_px: PositiveInt = Field(le=4096)
    height_px: PositiveInt = Field(le=4096)


class Robot(Settings):
    format_version: Literal[1]
    name: str
    driver: Literal["sim"]
    step_rate_hz: PositiveInt = Field(default=30, le=200)
    control_rate_hz: PositiveInt = Field(default=240, le=1000)
    joints: tuple[Joint, ...] = Field(min_length=1)
    cameras: tuple[Camera, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for names in (self.joint_names, self.camera_names):
            if repeated := [name for name in names if names.count(name) > 1]:
                raise ValueError(f"the name '{repeated[0]}' is used twice")
        return self

    @classmethod
    def load(cls, path: Path | None = None) -> Self:
        """Read a robot file; with no path, the simulator's."""
        return cls.read(path or SIM_ROBOT)

    @property
    def joint_names(self) -> tuple[str, ...]:
        return tuple(joint.name for joint in self.joints)

    @property
    def camera_names(self) -> tuple[str, ...]:
        return tuple(camera.name for camera in self.cameras)

    @property
    def home(self) -> np.ndarray:
        return np.array([joint.home for joint in self.joints])


def by_name(values: np.ndarray, names: Sequence[str], wanted: Sequence[str]) -> np.ndarray:
    """Reorder the last axis of `values`, labelled by `names`, into the order of `wanted`."""
    if values.shape[-1] != len(names):
        raise KemoError(f"{values.shape[-1]} values for {len(names)} joint names")
    if tuple(names) == tuple(wanted):
        return values
    for name in wanted:
        if names.count(name) != 1:
            raise KemoError(f"joint '{name}' is {'repeated' if name in names else 'missing'}")
    return values[..., [names.index(name) for name in wanted]]
