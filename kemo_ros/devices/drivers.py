"""Finds a device's driver by the name in the robot file.

`devices/<driver>/<role>.py` defines `DEVICE` and `examine`, which lists Findings and moves nothing. Both take
`(wiring, robot, calibration)`. If it needs calibrating, it also defines `calibrate`, which takes those and
`ask(prompt)`, a call that waits for the user. An arm's folder also has `wiring.py`, whose `LEADER` and
`FOLLOWER` give its keys in the robot file. That must import no vendor SDK.
"""

import importlib
from pathlib import Path
from types import ModuleType
from typing import Any

from kemo_ros.errors import needs_extra
from kemo_ros.robot import Robot
from kemo_ros.wiring.arm import ArmWiring
from kemo_ros.wiring.camera import Camera
from kemo_ros.wiring.drivers import Role


def driver(role: Role, wiring: ArmWiring | Camera) -> ModuleType:
    with needs_extra("hardware"):
        return importlib.import_module(f"{__package__}.{wiring.driver}.{role}")


def calibration_path(robot_file: Path, role: Role, name: str) -> Path:
    return robot_file.with_suffix(".calibration") / f"{role}_{name}.yaml"


def open_device(role: Role, wiring: ArmWiring | Camera, robot: Robot, robot_file: Path) -> Any:
    return driver(role, wiring).DEVICE(wiring, robot, calibration_path(robot_file, role, wiring.name))
