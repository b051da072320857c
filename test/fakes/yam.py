"""A bench of stand-in YAM arms, behind a robot file that any process can open.

    with YamRig(tmp_path) as rig:
        rig.robot_file                       # the shipped yam.yaml, calibrated, on channels of its own
        rig.leaders["left"].position[:6] = … # the fields of yam_site/yam_bench.py
        rig.followers["left"].overheated = 3

The file's `python` is a script that puts the stand-in i2rt on the path, so the real driver processes run.
Set XDG_CACHE_HOME to keep their logs out of your own cache.
"""

import contextlib
import os
import secrets
import shlex
import signal
import sys
import time
from pathlib import Path

import numpy as np
import yaml
from fakes.camera_rig import CameraRig, plain
from fakes.models import model_for
from fakes.yam_site.yam_bench import ARM, open_arm

from kemo_ros.devices.drivers import calibration_path, driver, open_device
from kemo_ros.devices.interfaces import DeviceError
from kemo_ros.devices.yam.gripper import GripperCalibration
from kemo_ros.devices.yam.link import observe
from kemo_ros.resources import SHARE
from kemo_ros.robot import Robot

SITE = Path(__file__).with_name("yam_site")
STROKE_RAD = 6.57


def powered(arm):
    """False once the motors have heard nothing for 400 ms, and the arm sinks."""
    return time.monotonic() - arm.frame_s < 0.4


def opening(arm):
    return 1 - arm.position[6] / arm.stroke


def wait_until(condition, timeout_s=20):
    deadline_s = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline_s, "timed out"
        time.sleep(0.005)


class YamRig(contextlib.AbstractContextManager):
    """`changes` replace top-level keys of the robot file, such as `cameras`."""

    def __init__(self, folder, **changes):
        bench, tools = folder / "yam_bench", folder / "yam_tools"
        bench.mkdir(parents=True)
        tools.mkdir()
        environment = {"YAM_BENCH": bench, "PYTHONPATH": SITE, "_ROS_WHEELS_BOOTSTRAP_COMPLETE": 1}
        assignments = [f"{key}={value}" for key, value in environment.items()]
        python = shlex.join(["env", *assignments, f"PATH={tools}:{os.defpath}", sys.executable])
        for name, arguments in (("python", '"$@"'), ("ip", "-m ip_link")):
            (tools / name).write_text(f"#!/bin/sh\nexec {python} {arguments}\n")
            (tools / name).chmod(0o755)

        self.robot_file = folder / "yam.yaml"
        self.settings = yaml.safe_load((SHARE / "config" / "robots" / "yam.yaml").read_text()) | changes
        self.followers, self.leaders, self._channels = {}, {}, []
        for role, arms in (("follower", self.followers), ("leader", self.leaders)):
            for entry in (entry for entry in self.settings[f"{role}s"] if entry["driver"] == "yam"):
                # A name of its own, so that a test can never reach a real arm's driver.
                entry.update(channel=f"can{secrets.token_hex(6)}", python=str(tools / "python"))
                self._channels.append(entry["channel"])
                np.zeros(1, ARM).tofile(bench / entry["channel"])
                arm = arms[entry["name"]] = open_arm(bench / entry["channel"])
                arm.up, arm.bitrate, arm.handle = 1, 1_000_000, role == "leader"
                arm.answering[:] = [1] * 6 + [role == "follower"]
                arm.stroke, arm.position[6] = STROKE_RAD, STROKE_RAD / 2
        ends = GripperCalibration(format_version=1, gripper="linear_4310", closed_rad=STROKE_RAD, open_rad=0)
        for name in self.followers:
            ends.save(calibration_path(self.robot_file, "follower", name))
        self.save()

    def save(self):
        """Write `settings` to the robot file."""
        self.robot_file.write_text(yaml.safe_dump(self.settings))
        self.robot = Robot.load(self.robot_file)

    def wiring(self, role, name="left"):
        return next(arm for arm in getattr(self.robot, f"{role}s") if arm.name == name)

    def open(self, role, name="left"):
        return open_device(role, self.wiring(role, name), self.robot, self.robot_file)

    def call(self, function, role, *arguments):
        """The left arm's `examine` or `calibrate`."""
        wiring, calibration = self.wiring(role), calibration_path(self.robot_file, role, "left")
        return getattr(driver(role, wiring), function)(wiring, self.robot, calibration, *arguments)

    def driver_state(self, role, name="left"):
        """What the arm's driver process reports, its `pid` included, or None if there is none."""
        return observe(name, self.wiring(role, name).channel)

    def __exit__(self, *_):
        for channel in self._channels:
            with contextlib.suppress(DeviceError, ProcessLookupError):
                if state := observe(channel, channel):
                    os.kill(state["pid"], signal.SIGKILL)


@contextlib.contextmanager
def yam_rollout(folder):
    """A rig with `cameras`, and the `arguments` and `environment` of a rollout on it."""
    cameras = CameraRig(folder / "cameras")
    entries = [cameras.add(name, "uvc", plain()) for name in Robot.load().camera_names]
    with YamRig(folder, cameras=entries, control_rate_hz=60) as rig:
        rig.cameras = cameras
        rig.environment = cameras.environment() | {"XDG_CACHE_HOME": str(folder / "cache")}
        rig.arguments = ("rollout", "--robot", rig.robot_file, "--model", model_for("yam", folder / "model"))
        yield rig
