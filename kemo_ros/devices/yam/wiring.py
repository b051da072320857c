"""YAM leaders and followers."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator

from kemo_ros.files import expanded
from kemo_ros.wiring.arm import ArmWiring

GripperModel = Literal["linear_4310", "linear_3507", "crank_4310", "flexible_4310"]
# The ranges that the motors' CAN frames can carry.
Stiffness = Annotated[float, Field(gt=0, le=500)]
Damping = Annotated[float, Field(gt=0, le=5)]


class YamWiring(ArmWiring):
    driver: Literal["yam"]
    joints: tuple[str, ...] = Field(min_length=7, max_length=7)  # six, then the gripper
    channel: str = Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,14}$")  # the SocketCAN interface
    python: Path | None = None  # an interpreter that has i2rt; by default, the one running this

    @field_validator("python")
    @classmethod
    def _full_path(cls, python: Path | None) -> Path | None:
        full = python and expanded(python)
        if full and not full.is_absolute():
            raise ValueError(f"give the interpreter's full path, not '{python}'")
        return full


class YamLeaderWiring(YamWiring):
    """A YAM with a teaching handle, whose trigger leads the gripper."""


class YamFollowerWiring(YamWiring):
    gripper: GripperModel = "linear_4310"
    gripper_force_n: float = Field(default=50, gt=0, le=100)
    # N m/rad and N m s/rad. Left out, they are i2rt's own.
    kp: tuple[Stiffness, ...] | None = Field(default=None, min_length=6, max_length=6)
    kd: tuple[Damping, ...] | None = Field(default=None, min_length=6, max_length=6)
    gripper_kp: Stiffness | None = None
    gripper_kd: Damping | None = None


LEADER, FOLLOWER = YamLeaderWiring, YamFollowerWiring
