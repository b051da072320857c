"""What Linux says about the camera behind a port path."""

import os
from pathlib import Path

from kemo_ros.devices.camera_errors import label, not_attached
from kemo_ros.devices.interfaces import DeviceError
from kemo_ros.wiring.camera import Camera

BY_PATH = Path("/dev/v4l/by-path")
SYSFS = Path("/sys/class/video4linux")


def _usb_device(node: Path) -> Path:
    return (SYSFS / node.resolve().name / "device").resolve().parent


def _attribute(usb_device: Path, name: str) -> str:
    file = usb_device / name
    return file.read_text(errors="replace").strip() if file.is_file() else "unknown"


def describe(port: Path) -> str:
    fields = (_attribute(_usb_device(port), name) for name in ("product", "busnum", "speed"))
    return "{} on USB bus {} at {} Mbit/s".format(*fields)


def _has_twin(port: Path) -> bool:
    def make(usb_device: Path) -> list[str]:
        return [_attribute(usb_device, name) for name in ("idVendor", "idProduct", "serial")]

    own = _usb_device(port)
    return any(make(other) == make(own) for other in set(map(_usb_device, SYSFS.glob("video*"))) - {own})


def find_port(wiring: Camera) -> Path:
    port = Path(str(wiring.port))
    if not port.exists():
        # Each camera has a second node, for metadata.
        links = sorted(BY_PATH.glob("*-video-index0"))
        raise not_attached(wiring, [f"{link} ({_attribute(_usb_device(link), 'product')})" for link in links])
    if port.parent.name == "by-id" and _has_twin(port):
        cause = f"two attached cameras have one USB serial, so {port} can be either"
        raise DeviceError(label(wiring), cause, f"give its path in {BY_PATH}")
    if not os.access(port, os.R_OK | os.W_OK):
        next_step = "run `sudo usermod -aG video $USER` and log in again"
        raise DeviceError(label(wiring), f"this user may not open {port}", next_step)
    return port
