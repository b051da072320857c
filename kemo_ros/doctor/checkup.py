"""Every check, in the order that they are reported."""

import logging
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from kemo_ros.data.dataset import Dataset
from kemo_ros.devices.camera_errors import label
from kemo_ros.devices.drivers import calibration_path, driver
from kemo_ros.devices.interfaces import Finding
from kemo_ros.doctor import computer, views
from kemo_ros.doctor.cameras import measure
from kemo_ros.doctor.engines import examine_engines
from kemo_ros.doctor.faults import guarded
from kemo_ros.robot import Robot
from kemo_ros.wiring.arm import ArmWiring
from kemo_ros.wiring.camera import Camera
from kemo_ros.wiring.drivers import Role

# What is said of each driver that has no device for us to open.
_UNOPENED = {
    "sim": "simulated: there is no device to check",
    "topic": "only its entry is checked: another ROS node publishes it; measure that with `ros2 topic hz`",
    "ros2_control": "only its entry is checked: another ROS stack drives it; see `ros2 control`",
}
_log = logging.getLogger(__name__)


def checkup(robot: Robot, robot_file: Path, dataset: Dataset | None) -> Iterator[Finding]:
    # First: a bad dataset is the user's mistake, not a fault.
    footage = views.sample(dataset) if dataset else {}
    kind = "the simulator, so no hardware is examined" if robot.simulated else f"{robot_file} is valid"
    yield Finding(f"robot {robot.name}", kind)
    for leader in robot.leaders:
        yield from _examine("leader", leader, robot, robot_file)
    for follower in robot.followers:
        yield from _examine("follower", follower, robot, robot_file)

    found = {camera: _examine("camera", camera, robot, robot_file) for camera in robot.cameras}
    attached = [
        camera
        for camera, findings in found.items()
        if camera.driver not in _UNOPENED and not any(finding.next_step for finding in findings)
    ]
    if attached:
        _log.info("Measuring %s ...", ", ".join(camera.name for camera in attached))
    rates, pictures = measure(attached, robot, robot_file)
    for camera, findings in found.items():
        yield from findings
        if camera.name in rates:
            yield rates[camera.name]
        if camera.rate_hz < robot.step_rate_hz and not robot.simulated:
            detail = f"rate_hz is {camera.rate_hz}, so steps at {robot.step_rate_hz} Hz would repeat pictures"
            yield Finding(label(camera), detail, "raise its rate_hz, or lower step_rate_hz")
    if dataset:
        yield from guarded("views", partial(views.examine_views, robot, dataset, footage, pictures))

    yield from guarded("engines", examine_engines)
    yield from guarded("ROS", computer.examine_ros)
    if sys.platform == "linux":
        yield from guarded("/dev/shm", partial(computer.examine_shared_memory, robot))
        yield from guarded("real-time priority", computer.examine_priority)


def _examine(role: Role, wiring: ArmWiring | Camera, robot: Robot, robot_file: Path) -> list[Finding]:
    device = f"{role} {wiring.name}"
    if wiring.driver in _UNOPENED:
        return [Finding(device, _UNOPENED[wiring.driver])]
    calibration = calibration_path(robot_file, role, wiring.name)
    return guarded(device, lambda: driver(role, wiring).examine(wiring, robot, calibration))
