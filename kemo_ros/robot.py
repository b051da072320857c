"""The robot file: joints with their limits, rates, and the devices behind them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, SerializeAsAny, model_validator

from kemo_ros.errors import KemoError, unknown
from kemo_ros.resources import SHARE
from kemo_ros.settings import Settings
from kemo_ros.wiring.arm import ArmWiring
from kemo_ros.wiring.camera import Camera, check_distinct
from kemo_ros.wiring.drivers import arm_wiring
from kemo_ros.wiring.workspace import Workspace

SIM_ROBOT = SHARE / "config" / "robots" / "sim.yaml"
MAX_JOINTS, MAX_CAMERAS = 256, 16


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
    home: float  # where episodes start
    park: float | None = None  # where the arm rests safely without power

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if not self.lower <= self.home <= self.upper:
            raise ValueError(f"{self.name} needs lower <= home <= upper")
        if self.park is not None and not self.lower <= self.park <= self.upper:
            raise ValueError(f"{self.name} needs lower <= park <= upper")
        return self


LeaderWiring = Annotated[SerializeAsAny[ArmWiring], BeforeValidator(partial(arm_wiring, "leader"))]
FollowerWiring = Annotated[SerializeAsAny[ArmWiring], BeforeValidator(partial(arm_wiring, "follower"))]


class Robot(Settings):
    format_version: Literal[1]
    name: str
    driver: Literal["sim", "hardware"]
    step_rate_hz: PositiveInt = Field(default=30, le=200)
    control_rate_hz: PositiveInt = Field(default=240, le=1000)
    joints: tuple[Joint, ...] = Field(min_length=1, max_length=MAX_JOINTS)
    cameras: tuple[Camera, ...] = Field(min_length=1, max_length=MAX_CAMERAS)
    followers: tuple[FollowerWiring, ...] = ()
    leaders: tuple[LeaderWiring, ...] = ()
    workspace: Workspace | None = None

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for group in (self.joints, self.cameras, self.followers, self.leaders):
            names = [member.name for member in group]
            if repeated := [name for name in names if names.count(name) > 1]:
                raise ValueError(f"the name '{repeated[0]}' is used twice")
        return self

    @model_validator(mode="after")
    def _check_wiring(self) -> Self:
        if mixed := [camera.name for camera in self.cameras if (camera.driver == "sim") != self.simulated]:
            raise ValueError(f"camera '{mixed[0]}' and the robot must both have driver 'sim', or neither")
        check_distinct(self.cameras)
        if self.simulated and (self.followers or self.leaders):
            raise ValueError("a robot with driver 'sim' has no followers or leaders")
        if not self.simulated:
            self._check_covered("follower", self.followers)
        if self.workspace:
            self.workspace.check_joints(self.joint_names)
        if self.leaders:
            self._check_covered("leader", self.leaders)
        return self

    def _check_covered(self, role: str, arms: Sequence[ArmWiring]) -> None:
        wired = [name for arm in arms for name in arm.joints]
        if strangers := [name for name in wired if name not in self.joint_names]:
            raise ValueError(f"{role}s: {unknown('joint', strangers[0], self.joint_names)}")
        for name in self.joint_names:
            if wired.count(name) != 1:
                raise ValueError(f"joint '{name}' needs exactly one {role}, and has {wired.count(name)}")

    @classmethod
    def load(cls, path: Path | None = None) -> Self:
        """Read a robot file; with no path, the simulator's."""
        return cls.read(path or SIM_ROBOT)

    @property
    def simulated(self) -> bool:
        return self.driver == "sim"

    @property
    def identities(self) -> dict[str, str]:
        """What tells this rig's cameras from any others."""
        return {camera.name: camera.identity for camera in self.cameras}

    def joints_of(self, arm: ArmWiring) -> tuple[Joint, ...]:
        return tuple(self.joints[self.joint_names.index(name)] for name in arm.joints)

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
