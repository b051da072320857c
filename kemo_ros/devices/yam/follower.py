"""A YAM follower."""

import time
from collections.abc import Callable
from pathlib import Path

import filelock
import numpy as np
import pydantic

from kemo_ros.devices.interfaces import DeviceError, Finding, Follower, Reading
from kemo_ros.devices.yam import findings, parking
from kemo_ros.devices.yam.gripper import GripperCalibration
from kemo_ros.devices.yam.link import Link, base_config
from kemo_ros.devices.yam.wire import Message
from kemo_ros.devices.yam.wiring import YamFollowerWiring
from kemo_ros.errors import FileError
from kemo_ros.files import cache_dir
from kemo_ros.robot import Robot
from kemo_ros.settings import describe

_FIRST_STEP_RAD = 0.1
_PARK_S = 60.0
_PARK_ATTEMPTS = 3


def _label(wiring: YamFollowerWiring) -> str:
    return f"follower {wiring.name}"


def _config(wiring: YamFollowerWiring, robot: Robot, calibration: Path | None) -> Message:
    """With no calibration, i2rt finds the gripper's ends by moving it."""
    keys = {"gripper", "gripper_force_n", "kp", "kd", "gripper_kp", "gripper_kd"}
    config = base_config(_label(wiring), wiring, robot) | wiring.model_dump(include=keys)
    if calibration:
        ends = GripperCalibration.load(_label(wiring), wiring, calibration)
        config["gripper_limits"] = [ends.closed_rad, ends.open_rad]
    return config


class YamFollower(Follower):
    parks = True

    def __init__(self, wiring: YamFollowerWiring, robot: Robot, calibration: Path) -> None:
        self._wiring, self._robot, self._device = wiring, robot, _label(wiring)
        self._link = Link(self._device, wiring, _config(wiring, robot, calibration))
        self.counters = self._link.counters
        self._following = False

    def read(self) -> Reading:
        return self._link.read()

    @property
    def target(self) -> np.ndarray:
        return np.array(self._link.state["target"])

    def command(self, positions: np.ndarray) -> None:
        if positions.shape != (len(self._wiring.joints),) or not np.isfinite(positions).all():
            raise DeviceError(self._device, f"{positions} is not a pose", "command seven finite numbers")
        if not self._following:
            state = self._link.state
            steps = np.abs(positions - [state["position"], state["target"]]).min(axis=0)[:-1]
            if steps.max() > _FIRST_STEP_RAD:
                cause = f"the first command would make {self._wiring.joints[steps.argmax()]} jump"
                raise DeviceError(
                    self._device, f"{cause} {steps.max():.2f} rad", "start from where the arm is"
                )
            self._following = True
        self._link.send({"op": "command", "position": positions.tolist()})

    def hold(self) -> None:
        if self._link.attached:
            self._link.send({"op": "hold"})

    def detach(self) -> None:
        """Leave the arm powered and holding, for the next program to take over."""
        self._link.detach()

    def close(self) -> None:
        """Park slowly, then release. If it cannot park, it goes on holding and this raises DeviceError."""
        if not self._link.attached:
            return
        try:
            self.hold()
            self._park()
        finally:
            self.detach()

    def _park(self) -> None:
        for _ in range(_PARK_ATTEMPTS):
            # One arm moves at a time, so each can plan around where the others are.
            with filelock.FileLock(cache_dir() / "yam" / "park.lock"):
                self.read()
                route = parking.plan(self._device, self._wiring, self._robot, self._link.state["target"])
                if route and self._link.park(route, _PARK_S):
                    return
            if route:
                break
            time.sleep(0.2)  # lets an arm that is in the way park first
        raise DeviceError(
            self._device,
            "it could not reach its park pose, so it is still powered",
            "start again and lead it clear with its leader",
        )

    def __exit__(self, *failure: object) -> None:
        # After a crash nobody knows what the arm is touching. Ctrl-C and exit() are not Exceptions.
        self.detach() if isinstance(failure[1], Exception) else self.close()


DEVICE = YamFollower


def examine(wiring: YamFollowerWiring, robot: Robot, calibration: Path) -> list[Finding]:
    device = _label(wiring)
    found = findings.examine(device, wiring)
    try:
        _config(wiring, robot, calibration)
    except DeviceError as error:
        return [*found, Finding(device, error.cause, error.next_step)]
    except FileError as error:
        return [*found, Finding(device, str(error), "run `kemo calibrate`")]
    return [*found, Finding(device, f"its {wiring.gripper} gripper is calibrated")]


def calibrate(
    wiring: YamFollowerWiring, robot: Robot, calibration: Path, ask: Callable[[str], object]
) -> None:
    device, config = _label(wiring), _config(wiring, robot, None)
    ask(f"{device}: fold the arm onto its stops and empty the gripper, which will close and open by itself")
    link = Link(device, wiring, config)
    link.park([], _PARK_S)  # released where it lay
    closed_rad, open_rad = link.gripper_limits
    try:
        ends = GripperCalibration(
            format_version=1, gripper=wiring.gripper, closed_rad=closed_rad, open_rad=open_rad
        )
    except pydantic.ValidationError as error:
        raise DeviceError(
            device,
            f"its gripper made {describe(error)}",
            "free the fingers, and check `gripper` in the robot file",
        ) from error
    ends.save(calibration)
