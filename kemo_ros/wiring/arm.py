"""What every leader and follower entry has."""

from pydantic import Field

from kemo_ros.settings import Settings

# Names become parts of topic and file names.
NAME_PATTERN = r"^[A-Za-z][A-Za-z0-9_]*$"


class ArmWiring(Settings):
    name: str = Field(pattern=NAME_PATTERN)
    driver: str  # the folder in kemo_ros.devices
    joints: tuple[str, ...] = Field(min_length=1)  # the robot's joints that it drives or leads, base first
