"""What the live graph needs of this computer."""

import importlib
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from kemo_ros.devices.interfaces import Finding
from kemo_ros.robot import Robot

_SEGMENT_MB = 32  # as in config/dds
_OTHER_PROCESSES = 11  # the largest graph without its cameras, and the monitor


def examine_ros() -> Iterator[Finding]:
    try:
        for module in ("rclpy", "sensor_msgs.msg", "kemo_ros.msg"):
            importlib.import_module(module)
    except ImportError as error:
        next_step = "source the colcon workspace, or on Linux x86_64 install with pip (docs/install.md)"
        yield Finding("ROS", f"{module} does not import: {str(error).splitlines()[0]}", next_step)
    else:
        yield Finding("ROS", "rclpy and the messages import")


def examine_shared_memory(robot: Robot) -> Iterator[Finding]:
    processes = _OTHER_PROCESSES + (0 if robot.simulated else len(robot.cameras))
    free_mb, needed_mb = shutil.disk_usage("/dev/shm").free >> 20, processes * _SEGMENT_MB
    detail = f"{free_mb} MB free; {processes} processes need {needed_mb} MB"
    next_step = f"free or enlarge it (in Docker: --shm-size={2 * needed_mb}m), or images will be dropped"
    yield Finding("/dev/shm", detail, next_step if free_mb < needed_mb else "")


def examine_priority() -> Iterator[Finding]:
    try:
        with ThreadPoolExecutor(1) as pool:  # the policy is a thread's own, and ends with it
            pool.submit(os.sched_setscheduler, 0, os.SCHED_FIFO, os.sched_param(1)).result()
    except PermissionError:
        how = "add `USER - rtprio 50` to /etc/security/limits.conf (in Docker: --ulimit rtprio=50)"
        yield Finding("real-time priority", f"not allowed; for steadier control under load, {how}")
    else:
        yield Finding("real-time priority", "allowed")
