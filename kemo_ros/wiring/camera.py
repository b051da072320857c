"""Cameras, and how to find them again after a reboot."""

import os
import re
from collections.abc import Iterable
from typing import Any, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from kemo_ros.errors import unknown
from kemo_ros.settings import Settings
from kemo_ros.wiring.arm import NAME_PATTERN
from kemo_ros.wiring.drivers import driver_names

_BINDINGS = {"realsense": "serial", "uvc": "port", "topic": "topic"}
_UNOPENED = ("sim", "topic")
_PICTURE_KEYS = ("exposure_ms", "gain", "white_balance_k")


class Camera(Settings):
    name: str = Field(pattern=NAME_PATTERN)
    driver: str  # the folder in kemo_ros.devices, or one of _UNOPENED
    width_px: PositiveInt = Field(le=4096)
    height_px: PositiveInt = Field(le=4096)
    rate_hz: PositiveInt = Field(default=30, le=300)
    serial: str | None = Field(default=None, pattern=r"^[0-9A-Za-z]+$")  # realsense
    port: str | None = None  # uvc: a link in /dev/v4l/by-path or by-id, or one from a udev rule
    topic: str | None = Field(default=None, pattern=r"^(/[A-Za-z_][A-Za-z0-9_]*)+$")  # of sensor_msgs/Image
    exposure_ms: float | None = Field(default=None, ge=0.1)  # automatic if left out
    gain: NonNegativeInt | None = None  # in the camera's own units
    white_balance_k: PositiveInt | None = None  # automatic if left out

    @field_validator("driver")
    @classmethod
    def _known_driver(cls, driver: str) -> str:
        if driver not in (names := [*driver_names("camera"), *_UNOPENED]):
            raise ValueError(unknown("driver", driver, names))
        return driver

    @field_validator("port", mode="before")
    @classmethod
    def _stable_port(cls, port: Any) -> Any:
        if port is None:
            return None
        path = os.path.normpath(str(port))
        if not path.startswith("/") or re.fullmatch(r"/+dev/video\d+", path):
            raise ValueError(
                f"'{port}' can be another camera after a reboot; give its full path in /dev/v4l/by-path"
            )
        return path

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        # Any other driver takes whichever of the two it is given.
        binding = _BINDINGS.get(
            self.driver, None if self.driver == "sim" else "port" if self.port else "serial"
        )
        if binding and getattr(self, binding) is None:
            raise ValueError(f"camera '{self.name}' has driver {self.driver}, so it needs '{binding}'")
        own = (binding, *(() if self.driver in _UNOPENED else _PICTURE_KEYS))
        for key in (*_BINDINGS.values(), *_PICTURE_KEYS):
            if key not in own and getattr(self, key) is not None:
                raise ValueError(f"camera '{self.name}' has driver {self.driver}, which takes no '{key}'")
        if self.exposure_ms is None and self.gain is not None:
            raise ValueError(f"camera '{self.name}' needs 'exposure_ms' with 'gain', or it sets both itself")
        if (self.exposure_ms or 0) > 1000 / self.rate_hz:
            raise ValueError(f"camera '{self.name}' cannot expose {self.exposure_ms} ms at {self.rate_hz} Hz")
        return self

    @property
    def identity(self) -> str:
        """What binds this name to one physical camera. Datasets and models store it."""
        binding = self.serial or self.port or self.topic
        return f"{self.driver}:{binding}" if binding else self.driver


def check_distinct(cameras: Iterable[Camera]) -> None:
    """Refuse two names for one device, even through different links to it."""
    names: dict[str, str] = {}
    for camera in cameras:
        device = os.path.realpath(camera.port) if camera.port else camera.identity
        if camera.driver != "sim" and names.setdefault(device, camera.name) != camera.name:
            raise ValueError(f"cameras '{names[device]}' and '{camera.name}' are both {camera.identity}")
