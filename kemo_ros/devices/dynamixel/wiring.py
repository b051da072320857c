"""Dynamixel leaders and followers. docs/dynamixel.md shows a GELLO leader."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from kemo_ros.wiring.arm import ArmWiring

ServoId = Annotated[int, Field(ge=0, le=252, strict=True)]
BaudRate = Literal[9600, 57600, 115200, 1000000, 2000000, 3000000, 4000000]


class DynamixelWiring(ArmWiring):
    driver: Literal["dynamixel"]
    port: str
    baud_rate: BaudRate = 1000000
    ids: tuple[ServoId, ...]  # one for each joint
    reversed: tuple[ServoId, ...] = ()  # servos that count down as their joint's angle goes up
    shadows: dict[ServoId, ServoId] = Field(default_factory=dict)  # a joint's servo: its second servo
    # What every servo reads at angle 0, on an arm built that way. Otherwise calibration finds each zero.
    zero_ticks: int | None = Field(default=None, ge=0, le=4095)

    @field_validator("port")
    @classmethod
    def _stable_port(cls, port: str) -> str:
        if not port.startswith("/") or re.fullmatch(r"/dev/tty(USB|ACM)\d+", port):
            raise ValueError(
                f"'{port}' can be another arm after a reboot; give its path in /dev/serial/by-id"
            )
        return port

    @model_validator(mode="after")
    def _check_ids(self) -> Self:
        if len(self.ids) != len(self.joints):
            raise ValueError(f"{len(self.ids)} ids for {len(self.joints)} joints")
        if repeated := [servo for servo in self.all_ids if self.all_ids.count(servo) > 1]:
            raise ValueError(f"the id {repeated[0]} is used twice")
        for key, servos in (("reversed", self.reversed), ("shadows", self.shadows)):
            if strangers := [servo for servo in servos if servo not in self.ids]:
                raise ValueError(f"{key} names servo {strangers[0]}, which is not in ids")
        return self

    @property
    def all_ids(self) -> tuple[int, ...]:
        return (*self.ids, *self.shadows.values())


class DynamixelLeaderWiring(DynamixelWiring):
    pass


class DynamixelFollowerWiring(DynamixelWiring):
    gripper_current_ma: PositiveInt = 500  # sets how hard it grips


LEADER, FOLLOWER = DynamixelLeaderWiring, DynamixelFollowerWiring
