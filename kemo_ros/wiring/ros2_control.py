"""A follower that another ROS stack drives."""

from typing import Literal

from kemo_ros.wiring.arm import ArmWiring


class Ros2ControlWiring(ArmWiring):
    driver: Literal["ros2_control"]
