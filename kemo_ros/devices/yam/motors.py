"""One arm on i2rt's driver, with the checks that driver leaves to its caller."""

import math
import threading
import time

import numpy as np

from kemo_ros.devices.yam import probe
from kemo_ros.devices.yam.wire import HANDLE, Message

GRIPPER = 6
# How far beyond its calibrated ends, as a share of its stroke, a gripper may read.
_STROKE_TOLERANCE = 0.03


class Fault(Exception):
    """Its arguments are the cause and the next step."""


class Motors:
    """Opens a follower holding where it is, or a leader floating."""

    def __init__(self, config: Message) -> None:
        from i2rt.robots.get_robot import get_yam_robot
        from i2rt.robots.utils import GripperType

        with probe.open_bus(config["channel"]) as bus:
            if probe.in_use(bus):
                raise Fault(
                    f"another program is driving {config['channel']}", "park the arm and end that program"
                )
        self._thread_errors: list[str] = []
        threading.excepthook = lambda failure: self._thread_errors.append(str(failure.exc_value))
        self.floats = config["gripper"] == HANDLE
        limits = config.get("gripper_limits")
        # Floating at first: i2rt's own way to start holding drives a gripper that is a turn off to its end.
        self._robot = get_yam_robot(
            config["channel"],
            gripper_type=GripperType(config["gripper"]),
            zero_gravity_mode=True,
            gripper_limits_override=limits and np.array(limits),
        )
        self._chain = self._robot.motor_chain
        self._seen = (self._chain.state, self._robot.get_joint_pos())
        self._measured_s = time.monotonic()
        self.stamp_ns = 0
        self.buttons: list[bool] = []
        self.gripper_limits: list[float] = []
        self._settle()
        if not self.floats:
            info = self._robot.get_robot_info()
            self.gripper_limits = np.array(info["gripper_limits"]).tolist()
            if limits:
                self._resolve_turn()
            self._configure(config, info)
            self._hold_here(info["joint_limits"])

    def _settle(self) -> None:
        """Wait for a measurement that was begun after now."""
        for _ in range(3):
            while not self.poll():
                if self.age_s > 2.0:
                    raise Fault("i2rt's driver gives no measurements", "run `kemo doctor`")
                time.sleep(0.002)

    def _resolve_turn(self) -> None:
        """A motor forgets whole turns when it is switched off, and a linear gripper makes more than one."""
        closed, opened = self.gripper_limits
        openings = {
            turns: self.position[GRIPPER] + turns * math.tau / (opened - closed) for turns in range(-2, 3)
        }
        fits = [turns for turns, opening in openings.items() if abs(opening - 0.5) <= 0.5 + _STROKE_TOLERANCE]
        if not fits:
            raise Fault("the gripper is outside its calibrated range", "run `kemo calibrate`")
        if len(fits) > 1:
            raise Fault(
                "the gripper's motor reads the same nearly open as nearly closed",
                "slide the fingers about half open by hand, or run `kemo calibrate`",
            )
        self._chain.motor_offset[GRIPPER] -= fits[0] * math.tau * self._chain.motor_direction[GRIPPER]
        self._settle()

    def _configure(self, config: Message, info: Message) -> None:
        from i2rt.robots.utils import GripperForceLimiter

        kp, kd = (
            np.array([*(config[key] or info[key][:GRIPPER]), config[f"gripper_{key}"] or info[key][GRIPPER]])
            for key in ("kp", "kd")
        )
        self._robot.update_kp_kd(kp, kd)
        # get_yam_robot fixes the force at 50 N and offers no way to change it.
        if not isinstance(getattr(self._robot, "_gripper_force_limiter", None), GripperForceLimiter):
            raise Fault(
                "this version of i2rt limits the gripper's force in another way", "install i2rt 1.1.2"
            )
        self._robot._gripper_force_limiter = GripperForceLimiter(
            config["gripper_force_n"], info["gripper_type"], info["arm_type"], kp[GRIPPER]
        )

    def _hold_here(self, limits: np.ndarray) -> None:
        # i2rt would clip the first command into its limits, with a jump.
        for joint, (angle, (lower, upper)) in enumerate(zip(self.position, limits, strict=False), 1):
            if not lower <= angle <= upper:
                raise Fault(f"joint {joint} is at {angle:.2f} rad, outside its range", "fold the arm by hand")
        self.command(self.position)

    @property
    def age_s(self) -> float:
        return time.monotonic() - self._measured_s

    def poll(self) -> bool:
        """Take a new measurement if there is one. Raises Fault if the motors have stopped."""
        if not self._chain.running:
            time.sleep(0.05)  # the thread clears the flag just before it raises the cause
            cause = min(
                self._thread_errors, key=lambda error: "not running" in error, default="no cause given"
            )
            raise Fault(
                f"its motors stopped, so it is sinking ({cause})",
                "check its power, CAN cable and temperature, then start again",
            )
        # Each of i2rt's two threads makes a new object every cycle, and repeats the last when stalled.
        state, position = self._chain.state, self._robot.get_joint_pos()
        if state is self._seen[0] or position is self._seen[1]:
            return False
        self._seen = (state, position)
        if self.floats:
            handle = self._chain.get_same_bus_device_states()[0]
            position = np.append(position, 1.0 - handle.position)
            self.buttons = [bool(button) for button in handle.io_inputs]
        self.position: np.ndarray = position
        self._measured_s, self.stamp_ns = time.monotonic(), time.time_ns()
        return True

    def command(self, target: np.ndarray) -> None:
        self._robot.command_joint_pos(target.copy())  # it clips in place

    def release(self) -> None:
        self._robot.close()
