"""What every camera driver says when it cannot deliver what the robot file asks for."""

import math
from collections.abc import Sequence

from kemo_ros.devices.interfaces import DeviceError
from kemo_ros.wiring.camera import Camera


def label(wiring: Camera) -> str:
    return f"camera {wiring.name}"


def not_attached(wiring: Camera, attached: Sequence[str]) -> DeviceError:
    cause = f"{wiring.serial or wiring.port} is not attached (attached: {', '.join(attached) or 'none'})"
    return DeviceError(label(wiring), cause, "plug it in, or correct the robot file")


def unplugged(wiring: Camera) -> DeviceError:
    return DeviceError(label(wiring), "unplugged", "plug it in again")


def require_setting(wiring: Camera, key: str, wanted: float, actual: float) -> None:
    """Cameras accept a value and then use another. Rounding to their own step is let through."""
    if not math.isclose(actual, wanted, rel_tol=0.02):
        cause = f"it did not take {key} {getattr(wiring, key)}: {wanted:g} was sent and {actual:g} read back"
        raise DeviceError(label(wiring), cause, f"give a {key} that it supports, or leave the key out")
