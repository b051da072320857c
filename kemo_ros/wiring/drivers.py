"""The drivers that a robot file may name. Each is a folder in `devices/`, and nothing else lists them."""

import importlib
from pathlib import Path
from typing import Any, Literal

from kemo_ros.errors import unknown
from kemo_ros.wiring.arm import ArmWiring
from kemo_ros.wiring.ros2_control import Ros2ControlWiring

Role = Literal["leader", "follower", "camera"]


def driver_names(role: Role) -> list[str]:
    devices = importlib.import_module("kemo_ros.devices")
    return sorted(file.parent.name for root in devices.__path__ for file in Path(root).glob(f"*/{role}.py"))


def arm_wiring(role: Role, entry: Any) -> ArmWiring:
    """An entry of the robot file, checked by its driver's `wiring.py`."""
    if isinstance(entry, ArmWiring):
        return entry
    if not isinstance(entry, dict) or "driver" not in entry:
        raise ValueError("needs the key 'driver'")
    name, names = str(entry["driver"]), driver_names(role)
    if role == "follower" and name == "ros2_control":  # another ROS stack has the device
        return Ros2ControlWiring.model_validate(entry)
    if name not in names:
        raise ValueError(unknown("driver", name, names + ["ros2_control"] * (role == "follower")))
    wiring = importlib.import_module(f"kemo_ros.devices.{name}.wiring")
    return getattr(wiring, role.upper()).model_validate(entry)
