"""A stand-in for i2rt 1.1.2's driver, with the habits that matter to a caller.

It starts floating, sweeps the gripper unless given its limits, repeats the last command from a thread,
clips commands in place with no rate limit, goes on returning the last state after a fault, and does not park.
"""

import math
import threading
import time
from types import SimpleNamespace

import numpy as np
from yam_bench import folder, open_arm

from i2rt.robots.utils import GripperForceLimiter, GripperType

_RANGES = [(-2.618, 3.142), (0, 3.665), (0, 3.142), (-1.693, 1.571), (-1.571, 1.571), (-2.094, 2.094)]
_LAG_S = 0.01


class MotorChain:
    def __init__(self, arm, count):
        self.arm, self.count = arm, count
        if not arm.up:
            raise OSError(100, "Network is down")
        self._check_answers()
        arm.overheated, arm.enables = 0, arm.enables + 1
        self.motor_offset, self.motor_direction = np.zeros(count), np.ones(count)
        self._measure()
        self.motor_offset += math.tau * np.sign(self.state) * (np.abs(self.state) > math.pi)
        self.commands = np.zeros((3, count))
        self.running = True
        threading.Thread(target=self._loop).start()

    def _check_answers(self):
        for motor in np.flatnonzero(self.arm.answering[: self.count] == 0):
            raise AssertionError(f"fail to communicate with the motor {motor + 1} on yam_real")

    def _forgotten(self):
        return np.append(np.zeros(6), math.tau * self.arm.turns)[: self.count]

    def _measure(self):
        self.state = self.arm.position[: self.count] - self._forgotten()

    def _loop(self):
        arm, count = self.arm, self.count
        arm.frame_s = time.monotonic()
        try:
            while self.running:
                self._check_answers()
                if arm.overheated:
                    raise RuntimeError(
                        f"Motor error detected: motor id: {arm.overheated}, error: motor over temperature"
                    )
                target, arm.kp[:count], arm.kd[:count] = self.commands
                arm.target[:count] = target + self._forgotten()
                now_s = time.monotonic()
                driven = (arm.kp > 0) & (arm.stuck == 0)
                step = (arm.target - arm.position) * (1 - math.exp((arm.frame_s - now_s) / _LAG_S))
                arm.position[driven] += step[driven]
                arm.travelled[driven] += np.abs(step[driven])
                arm.frame_s = now_s
                self._measure()
                time.sleep(0.004)
        finally:
            self.running = False

    def get_same_bus_device_states(self):
        return [SimpleNamespace(position=float(self.arm.trigger), io_inputs=self.arm.buttons.tolist())]


class Robot:
    def __init__(self, chain, gripper_type, limits, floating):
        self.motor_chain, self._gripper_type, self._limits = chain, gripper_type, limits
        self._kp = np.array([80, 80, 80, 10, 10, 10, 20.0])[: chain.count]
        self._kd = np.array([5, 5, 5, 1.5, 1.5, 1.5, 0.5])[: chain.count]
        self._joint_limits = np.add(_RANGES, [-0.15, 0.15])
        self._gripper_force_limiter = GripperForceLimiter(50.0, gripper_type, "yam", 20.0)
        self._commands, self._closed = np.zeros((3, chain.count)), False
        self._update()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()
        if not floating:
            self.command_joint_pos(self._position)

    def _update(self):
        chain, commands = self.motor_chain, self._commands.copy()
        position = chain.state - chain.motor_offset
        if self._limits is not None:
            closed, opened = self._limits
            position[6] = (position[6] - closed) / (opened - closed)
            commands[0, 6] = closed + np.clip(commands[0, 6], 0, 1) * (opened - closed)
            chain.arm.force_n = self._gripper_force_limiter.max_force
        commands[0] += chain.motor_offset
        chain.commands, self._position = commands, position
        if (np.abs(np.clip(position[:6], *self._joint_limits.T) - position[:6]) > 0.1).any():
            chain.running = False
            raise RuntimeError("Joint limit violation detected")

    def _serve(self):
        while not self._closed:
            if self.motor_chain.arm.stalled:
                raise RuntimeError("too large torques")
            self._update()
            if not self.motor_chain.running:
                raise RuntimeError("motor_chain_robot's motor chain is not running, exiting the robot server")
            time.sleep(0.004)

    def get_robot_info(self):
        kinds = {"arm_type": "yam", "gripper_type": self._gripper_type}
        return {
            "kp": self._kp,
            "kd": self._kd,
            "joint_limits": self._joint_limits,
            "gripper_limits": self._limits,
            **kinds,
        }

    def get_joint_pos(self):
        return self._position

    def command_joint_pos(self, joint_pos):
        joint_pos[:6] = np.clip(joint_pos[:6], *self._joint_limits.T)
        self._commands = np.array([joint_pos, self._kp, self._kd])

    def update_kp_kd(self, kp, kd):
        assert kp.shape == self._kp.shape == kd.shape
        self._kp, self._kd = kp, kd

    def close(self):
        self._closed = True
        self._thread.join()
        self.motor_chain.running = False


def get_yam_robot(channel, *, gripper_type, zero_gravity_mode=True, gripper_limits_override=None):
    arm = open_arm(folder() / channel)
    if gripper_type == GripperType.YAM_TEACHING_HANDLE:
        if not arm.handle:
            raise RuntimeError(f"No encoders found on {channel}")
        return Robot(MotorChain(arm, 6), gripper_type, None, zero_gravity_mode)
    chain, limits = MotorChain(arm, 7), gripper_limits_override
    if limits is None:
        arm.travelled[6] += 2 * arm.stroke - arm.position[6]
        arm.position[6] = 0.0
        time.sleep(0.05)
        limits = np.array([arm.stroke, 0.0]) - math.tau * arm.turns - chain.motor_offset[6]
    return Robot(chain, gripper_type, limits, zero_gravity_mode)
