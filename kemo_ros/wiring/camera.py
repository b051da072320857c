"""Cameras, and how to find them again after a reboot."""

from typing import Literal

from pydantic import Field, PositiveInt

from kemo_ros.settings import Settings
from kemo_ros.wiring.arm import NAME_PATTERN


class Camera(Settings):
    name: str = Field(pattern=NAME_PATTERN)
    driver: Literal["sim", "realsense", "uvc", "topic"]
    width_px: PositiveInt = Field(le=4096)
    height_px: PositiveInt = Field(le=4096)

    @property
    def identity(self) -> str:
        """What binds this name to one physical camera. Datasets and models store it."""
        return self.driver
