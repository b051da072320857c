"""A follower that another ROS stack drives, through ros2_control's standard controllers."""

from typing import Literal, Self

from pydantic import Field, model_validator

from kemo_ros.errors import unknown
from kemo_ros.wiring.arm import ArmWiring

_TOPIC_PATTERN = r"^(/[A-Za-z_][A-Za-z0-9_]*)+$"


class Ros2ControlWiring(ArmWiring):
    driver: Literal["ros2_control"]
    controller: str = Field(pattern=_TOPIC_PATTERN)  # the controller's node name
    # A forward controller takes bare numbers, so `joints` must be in the order of its own `joints`.
    kind: Literal["trajectory", "forward"] = "trajectory"
    state_topic: str = Field(default="/joint_states", pattern=_TOPIC_PATTERN)
    names: dict[str, str] = Field(default_factory=dict)  # theirs by ours, where they differ
    # Their positions of a gripper when closed and when open, for a joint whose unit is `opening`.
    openings: dict[str, tuple[float, float]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_joints(self) -> Self:
        if strangers := [name for name in (*self.names, *self.openings) if name not in self.joints]:
            raise ValueError(unknown("joint", strangers[0], self.joints))
        if stuck := [name for name, (closed, opened) in self.openings.items() if closed == opened]:
            raise ValueError(f"'{stuck[0]}' is closed and open at the same position")
        return self

    @property
    def their_names(self) -> list[str]:
        return [self.names.get(name, name) for name in self.joints]
