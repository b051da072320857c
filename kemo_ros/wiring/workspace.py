"""The arms' geometry, and the obstacles that commands stay out of.

Links are placed as a URDF places its joints, so the numbers can be copied from one.
"""

from collections.abc import Sequence
from typing import Self

from pydantic import Field, NonNegativeFloat, model_validator

from kemo_ros.errors import unknown
from kemo_ros.settings import Settings
from kemo_ros.wiring.arm import NAME_PATTERN

Vector = tuple[float, float, float]
ZERO = (0.0, 0.0, 0.0)


class Capsule(Settings):
    """Everything within `radius_m` of a line segment, in its link's frame."""

    from_m: Vector = ZERO
    to_m: Vector = ZERO
    radius_m: NonNegativeFloat = Field(le=1)
    travel_m: Vector = ZERO  # a finger shifts by this times the position of the arm's gripper


class Link(Settings):
    """What one joint moves. It slides along `axis` if the joint's unit is m, and otherwise turns about it."""

    origin_m: Vector = ZERO  # the joint, in the frame of the link before
    rpy_rad: Vector = ZERO
    axis: Vector
    capsules: tuple[Capsule, ...] = Field(default=(), max_length=8)

    @model_validator(mode="after")
    def _check_axis(self) -> Self:
        if not any(self.axis):
            raise ValueError("axis needs a direction, such as [0, 0, 1]")
        return self


class Arm(Settings):
    name: str = Field(pattern=NAME_PATTERN)
    base_m: Vector
    base_rpy_rad: Vector = ZERO
    joints: tuple[str, ...] = Field(min_length=1, max_length=16)  # base first, without the gripper
    gripper: str | None = None  # the joint that moves the fingers
    links: tuple[Link, ...]  # one for each of `joints`

    @model_validator(mode="after")
    def _check_links(self) -> Self:
        if len(self.links) != len(self.joints):
            raise ValueError(f"{len(self.joints)} joints need as many links, not {len(self.links)}")
        if not self.links[-1].capsules:
            raise ValueError("the last link needs capsules: it is the hand")
        if not self.gripper and any(any(part.travel_m) for link in self.links for part in link.capsules):
            raise ValueError("a capsule has travel_m, so the arm needs a gripper")
        return self

    @property
    def all_joints(self) -> tuple[str, ...]:
        return (*self.joints, self.gripper) if self.gripper else self.joints


class Box(Settings):
    """An obstacle whose faces are square to the axes."""

    name: str = Field(pattern=NAME_PATTERN)
    lower_m: Vector
    upper_m: Vector

    @model_validator(mode="after")
    def _check_corners(self) -> Self:
        if any(lower >= upper for lower, upper in zip(self.lower_m, self.upper_m, strict=True)):
            raise ValueError(f"{self.name} needs lower_m < upper_m on each axis")
        return self


class Workspace(Settings):
    """All in one frame of the user's choosing, with z up."""

    table_height_m: float
    boxes: tuple[Box, ...] = Field(default=(), max_length=16)
    arms: tuple[Arm, ...] = Field(min_length=1, max_length=4)

    def check_joints(self, joint_names: Sequence[str]) -> None:
        """Raise ValueError unless each joint named here is one of the robot's, and is named once."""
        named = [name for arm in self.arms for name in arm.all_joints]
        for name in named:
            if name not in joint_names:
                raise ValueError(f"workspace: {unknown('joint', name, joint_names)}")
            if named.count(name) > 1:
                raise ValueError(f"workspace: joint '{name}' is used twice")
