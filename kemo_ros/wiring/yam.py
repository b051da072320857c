"""YAM leaders and followers."""

from typing import Literal

from kemo_ros.wiring.arm import ArmWiring


class YamLeaderWiring(ArmWiring):
    driver: Literal["yam"]


class YamFollowerWiring(ArmWiring):
    driver: Literal["yam"]
