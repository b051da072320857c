"""kemo calibrate: guide the user through each arm whose driver needs it."""

import argparse
import sys
from collections.abc import Sequence

from kemo_ros.cli import arguments
from kemo_ros.cli.main import Result
from kemo_ros.devices.drivers import calibration_path, driver
from kemo_ros.errors import KemoError, needs_extra, unknown
from kemo_ros.robot import Robot
from kemo_ros.wiring.arm import ArmWiring
from kemo_ros.wiring.drivers import Role
from kemo_ros.wiring.ros2_control import Ros2ControlWiring


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--robot", type=arguments.path, required=True, help="robot file")
    parser.add_argument(
        "--device", help="one arm, such as leader_left, or a name for every arm that has it (default: all)"
    )


def run(args: argparse.Namespace) -> Result:
    robot = Robot.load(args.robot)
    saved = {}
    for label, (role, wiring) in _chosen(robot, args.device).items():
        if isinstance(wiring, Ros2ControlWiring):  # its own stack calibrates it
            continue
        with needs_extra("hardware"):
            calibrate = getattr(driver(role, wiring), "calibrate", None)
        if calibrate:
            path = calibration_path(args.robot, role, wiring.name)
            calibrate(wiring, robot, path, _ask)
            print(f"Saved {path}", file=sys.stderr)
            saved[label] = str(path)
    text = f"Calibrated {', '.join(saved)}." if saved else "Nothing here needs calibrating."
    return Result(text, {"calibrated": saved})


def _chosen(robot: Robot, device: str | None) -> dict[str, tuple[Role, ArmWiring]]:
    groups: dict[Role, Sequence[ArmWiring]] = {"leader": robot.leaders, "follower": robot.followers}
    arms = {f"{role}_{wiring.name}": (role, wiring) for role, group in groups.items() for wiring in group}
    chosen = {label: arm for label, arm in arms.items() if device in (None, label, arm[1].name)}
    if device is not None and not chosen:
        raise KemoError(unknown("device", device, arms))
    return chosen


def _ask(prompt: str) -> None:
    print(f"{prompt} [Enter] ", end="", file=sys.stderr, flush=True)
    if not sys.stdin.readline():
        print(file=sys.stderr)
        raise KemoError("calibration needs someone to press Enter, and the input has ended")
