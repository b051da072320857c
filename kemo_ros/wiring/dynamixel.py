"""Dynamixel leaders and followers."""

from typing import Literal

from kemo_ros.wiring.arm import ArmWiring


class DynamixelLeaderWiring(ArmWiring):
    driver: Literal["dynamixel"]


class DynamixelFollowerWiring(ArmWiring):
    driver: Literal["dynamixel"]
