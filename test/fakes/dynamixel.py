"""A robot file's Dynamixel arms, emulated.

with emulated_rig(ALOHA, tmp_path) as rig:
    ...  # run anything, in any process, on rig.robot_file
    rig.leaders["left"].positions = [0, -0.9, 1.1, 0, -0.3, 0, 0.5]
    stamp_ns, goal = rig.followers["left"].goals[-1]
"""

import math
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml
from fakes.dynamixel_servo import TABLE, TURN, XL330, XM430, XM540, Servo
from fakes.dynamixel_wire import Wire

from kemo_ros.devices.drivers import calibration_path, driver, open_device
from kemo_ros.resources import SHARE
from kemo_ros.robot import Robot

ALOHA = SHARE / "config" / "robots" / "aloha.yaml"
CLOSED_TICKS, OPEN_TICKS = 1643, 3020

# From Interbotix's aloha_vx300s.yaml and aloha_wx250s.yaml.
_ALOHA_REVERSE_MODE = {"follower": (2, 4, 7), "leader": (3, 5, 7)}
_ALOHA_LIMITS = {2: (841, 2867), 3: (841, 2867), 4: (898, 3094), 5: (898, 3094), 7: (830, 3504)}


class EmulatedArm(Wire):
    """Starts limp in its park pose. `goals` lists (time.time_ns(), positions) for each goal written."""

    def __init__(self, role, wiring, joints):
        self.wiring, self._joints = wiring, joints
        super().__init__([_servo(role, wiring, servo_id) for servo_id in sorted(wiring.all_ids)])
        for servo_id, shadow in wiring.shadows.items():
            self.servos[shadow].partner, self.servos[shadow].secondary_id = self.servos[servo_id], servo_id
        # A leader without a stated zero has its horns mounted at every quarter turn.
        zeros = [wiring.zero_ticks or (2048 if role == "follower" else i % 4 * 1024) for i in wiring.ids]
        signs = np.where(np.isin(wiring.ids, wiring.reversed), -1, 1)
        self._gripper = np.array([joint.unit == "opening" for joint in joints])
        self._zeros = np.where(self._gripper, CLOSED_TICKS, zeros)
        self._scales = np.where(self._gripper, OPEN_TICKS - CLOSED_TICKS, signs * TURN / math.tau)
        self.goals = []
        self.on_write = self._log_goal
        self.home = np.array([joint.home for joint in joints])
        self.park = np.array([joint.home if joint.park is None else joint.park for joint in joints])
        self.positions = self.park
        self.power_cycle()

    @property
    def positions(self):
        """Where it really is, in the robot file's units. Setting this moves it by hand."""
        with self.lock:
            return (np.array([self.servos[i].shaft for i in self.wiring.ids]) - self._zeros) / self._scales

    @positions.setter
    def positions(self, positions):
        with self.lock:
            for servo_id, ticks in zip(self.wiring.ids, self._zeros + self._scales * positions, strict=True):
                self.servos[servo_id].shaft = round(ticks)

    @property
    def holding(self):
        return all(servo.torque for servo in self.servos.values())

    def power_cycle(self):
        with self.lock:
            for servo in self.servos.values():
                servo.power_cycle()

    def obey(self, prompt):
        """Do what a prompt of `kemo calibrate` asks."""
        if "pose" in prompt:
            self.positions = self.park if "park pose" in prompt else self.home
        elif "fully" in prompt:
            self.positions = np.where(self._gripper, float(": open" in prompt), self.positions)

    def write_calibration(self, path):
        """Save what a careful calibration would find."""
        joints = []
        for joint, servo_id, zero in zip(self._joints, self.wiring.ids, self._zeros.tolist(), strict=True):
            servo = self.servos[servo_id]
            identity = {"id": servo_id, "model": servo.model, "reverse_mode": bool(servo.drive_mode & 1)}
            travel = {"travel_ticks": OPEN_TICKS - CLOSED_TICKS} if joint.unit == "opening" else {}
            reverse = servo_id in self.wiring.reversed
            joints.append(
                {"joint": joint.name, "servo": identity, "reversed": reverse, "zero_ticks": zero} | travel
            )
        path.parent.mkdir(exist_ok=True)
        _write(path, {"format_version": 1, "port": self.port, "joints": joints})

    def _log_goal(self, address):
        if address == TABLE["goal"][0]:
            servos = [self.servos[servo_id] for servo_id in self.wiring.ids]
            shafts = np.array([servo.shaft + servo.goal - servo.position for servo in servos])
            self.goals.append((time.time_ns(), (shafts - self._zeros) / self._scales))


def _read(path):
    return yaml.load(path.read_text(), yaml.CSafeLoader)


def _write(path, content):
    path.write_text(yaml.dump(content, Dumper=yaml.CSafeDumper))


def _servo(role, wiring, servo_id):
    if not wiring.shadows:
        return Servo(servo_id, baud_rate=wiring.baud_rate, model=XL330, return_delay=0)
    lowest, highest = _ALOHA_LIMITS.get(servo_id, (0, 4095))
    return Servo(
        servo_id,
        baud_rate=wiring.baud_rate,
        model=XM540 if role == "follower" and servo_id <= 7 else XM430,
        return_delay=0,
        drive_mode=int(servo_id in _ALOHA_REVERSE_MODE[role]),
        velocity_limit=131,
        min_position=lowest,
        max_position=highest,
        current_limit=200 if servo_id == 9 else 1193,
    )


@dataclass
class Rig:
    robot_file: Path
    leaders: dict[str, EmulatedArm]
    followers: dict[str, EmulatedArm]

    def calibration(self, role, name):
        return calibration_path(self.robot_file, role, name)

    def open(self, role, name):
        return open_device(role, *self._load(role, name), self.robot_file)

    def examine(self, role, name):
        wiring, robot = self._load(role, name)
        return driver(role, wiring).examine(wiring, robot, self.calibration(role, name))

    def calibrate(self, role, name, ask):
        wiring, robot = self._load(role, name)
        driver(role, wiring).calibrate(wiring, robot, self.calibration(role, name), ask)

    def edit(self, section, name, **changes):
        """Change the robot file's entry of that name, as its owner would."""
        content = _read(self.robot_file)
        next(entry for entry in content[section] if entry["name"] == name).update(changes)
        _write(self.robot_file, content)

    def _load(self, role, name):
        robot = Robot.model_validate(_read(self.robot_file))
        return next(arm for arm in getattr(robot, f"{role}s") if arm.name == name), robot


@contextmanager
def emulated_rig(robot_file, folder, calibrated=True, **sections):
    """Copy a robot file into `folder`, with `sections` replaced and its Dynamixel arms emulated."""
    content = _read(robot_file) | sections
    robot = Robot.model_validate(content)
    rig = Rig(folder / robot_file.name, {}, {})
    with ExitStack() as stack:
        for role in ("leader", "follower"):
            for wiring, entry in zip(getattr(robot, f"{role}s"), content.get(f"{role}s", ()), strict=True):
                if wiring.driver == "dynamixel":
                    arm = stack.enter_context(EmulatedArm(role, wiring, robot.joints_of(wiring)))
                    getattr(rig, f"{role}s")[wiring.name], entry["port"] = arm, arm.port
                    if calibrated:
                        arm.write_calibration(rig.calibration(role, wiring.name))
        _write(rig.robot_file, content)
        yield rig
