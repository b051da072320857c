"""What a driver supplies.

Constructing a device opens it, or raises DeviceError with the cause and the next step. Positions are in the
robot file's units, in the order of the device's `joints`. Stamps are wall time (`time.time_ns`).
"""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from kemo_ros.errors import KemoError


class DeviceError(KemoError):
    """A device that will not open, or can no longer be trusted."""

    def __init__(self, device: str, cause: str, next_step: str) -> None:
        super().__init__(f"{device}: {cause}; {next_step}")
        self.device, self.cause, self.next_step = device, cause, next_step


@dataclass(frozen=True)
class Finding:
    """One line of `kemo doctor`. It is a fault if it has a next step."""

    device: str
    detail: str
    next_step: str = ""


@dataclass(frozen=True)
class Reading:
    stamp_ns: int  # when it was measured; a held value keeps its old stamp
    positions: np.ndarray
    buttons: tuple[bool, ...] = ()


@dataclass(frozen=True)
class Capture:
    stamp_ns: int  # when it was exposed
    image: np.ndarray  # (height, width, 3) uint8 RGB; a copy that the caller may keep


class Device(ABC):
    counters: Counter[str]  # survived errors by kind, for diagnostics

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Leader(Device):
    @abstractmethod
    def read(self) -> Reading:
        """Block for at most a few bus cycles."""


class Follower(Device):
    """Once open, it holds where it was found. Closing it must not let it fall."""

    parks = False  # whether `close` moves it to its park pose

    @abstractmethod
    def read(self) -> Reading:
        """Block for at most a few bus cycles."""

    @abstractmethod
    def command(self, positions: np.ndarray) -> None: ...

    @abstractmethod
    def hold(self) -> None:
        """Stay at the last command until the next."""

    @property
    def target(self) -> np.ndarray | None:
        """The command that it is holding, if it knows: a gripper squeezes by a target past where it is."""
        return None

    def detach(self) -> None:
        """Close without moving, and leave it holding. A driver whose `close` parks must override this."""
        self.close()


class CameraDevice(Device):
    @abstractmethod
    def read(self, timeout_s: float) -> Capture | None:
        """The next frame, or None if none came in time."""
