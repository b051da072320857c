"""Guided calibration: a person poses the limp arm, and what the servos read must make sense."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing

from kemo_ros.devices.dynamixel import shadows, table
from kemo_ros.devices.dynamixel.bus import Bus
from kemo_ros.devices.dynamixel.calibration import (
    GRIPPER_TRAVEL_TICKS,
    Calibration,
    JointCalibration,
    find_servos,
)
from kemo_ros.devices.dynamixel.wiring import DynamixelWiring
from kemo_ros.devices.interfaces import DeviceError
from kemo_ros.robot import Joint

Ask = Callable[[str], object]
Pose = dict[str, float]  # radians by joint name

_QUARTER_TURN_TICKS = table.TURN_TICKS // 4
_ZERO_TOLERANCE_DEG = 20  # well short of the 45 at which the wrong quarter turn is nearer
_POSE_TOLERANCE_DEG = 30
_CLEAR_MOVE_RAD = math.pi / 4
_LEAST_PROGRESS = 0.25


def calibrate(
    device: str, wiring: DynamixelWiring, joints: Sequence[Joint], ask: Ask, align_shadows: bool = False
) -> Calibration:
    if sliding := [joint.name for joint in joints if joint.unit == "m"]:
        raise DeviceError(device, f"{sliding[0]} is in metres", "give it the unit rad or opening")
    with closing(Bus(device, wiring)) as bus:
        servos = find_servos(bus, wiring)
        if any(bus.read(table.TORQUE).values()):
            ask(f"{device}: hold the arm up with one hand, because it will now go limp.")
            bus.write_all(table.TORQUE, 0)
        guide = _Guide(bus, wiring, ask)
        zeros = guide.find_zeros([joint for joint in joints if joint.unit == "rad"])
        if align_shadows:
            shadows.check_pairing(bus, wiring.shadows)
            shadows.align(bus, wiring.shadows)
        entries = []
        for joint, servo in zip(joints, servos, strict=True):
            zero, travel = (zeros[joint.name], None) if joint.name in zeros else guide.find_travel(joint.name)
            entries.append(
                JointCalibration(
                    joint=joint.name,
                    servo=servo,
                    reversed=servo.id in wiring.reversed,
                    zero_ticks=zero % table.TURN_TICKS,
                    travel_ticks=travel,
                )
            )
        bus.write_all(table.RETURN_DELAY, 0)  # from the factory, each servo waits 0.5 ms before it answers
    return Calibration(format_version=1, port=wiring.port, joints=tuple(entries))


class _Guide:
    def __init__(self, bus: Bus, wiring: DynamixelWiring, ask: Ask) -> None:
        self._bus, self._wiring, self._ask = bus, wiring, ask
        self._ids = dict(zip(wiring.joints, wiring.ids, strict=True))

    def find_zeros(self, joints: Sequence[Joint]) -> dict[str, int]:
        if not joints:
            return {}
        home = {joint.name: joint.home for joint in joints}
        park = {joint.name: joint.home if joint.park is None else joint.park for joint in joints}
        ticks = self._pose("park" if park != home else "home", park)
        seen = {name: ticks[name] - self._ticks(name, angle) for name, angle in park.items()}
        zeros = {name: self._zero(name, seen_ticks) for name, seen_ticks in seen.items()}
        # One pose cannot show a joint that counts the wrong way.
        lifts = {
            name: home[name] - park[name] for name in park if abs(home[name] - park[name]) >= _CLEAR_MOVE_RAD
        }
        if lifts and self._wiring.zero_ticks is None:
            lifted = self._pose("home", home)
            for name, lift in lifts.items():
                self._check_direction(name, lifted[name] - ticks[name], self._ticks(name, lift))
        return zeros

    def find_travel(self, gripper: str) -> tuple[int, int]:
        """The ticks when closed, and from there to open."""
        closed = self._measure(f"close {gripper} fully, and hold it.")[gripper]
        travel = self._measure(f"open {gripper} fully.")[gripper] - closed
        if abs(travel) not in GRIPPER_TRAVEL_TICKS:
            cause = f"{gripper} moved {_degrees(abs(travel))} degrees from closed to open"
            next_step = f"move it through its whole travel, and check that its id is {self._ids[gripper]}"
            raise DeviceError(self._bus.device, cause, next_step)
        return closed, travel

    def _pose(self, name: str, pose: Pose) -> dict[str, int]:
        angles = ", ".join(f"{joint} {round(math.degrees(angle))}" for joint, angle in pose.items())
        return self._measure(f"hold the arm in its {name} pose (degrees: {angles}).")

    def _measure(self, request: str) -> dict[str, int]:
        self._ask(f"{self._bus.device}: {request}")
        ticks = self._bus.read(table.POSITION)
        return {name: ticks[servo] for name, servo in self._ids.items()}

    def _ticks(self, joint: str, angle: float) -> int:
        return round(angle * table.TICKS_PER_RAD) * (-1 if self._ids[joint] in self._wiring.reversed else 1)

    def _zero(self, joint: str, seen_ticks: int) -> int:
        zero, tolerance_deg = self._wiring.zero_ticks, _POSE_TOLERANCE_DEG
        if zero is None:
            # Horns mount in quarter turns, so rounding removes the error of posing by eye.
            zero = round(seen_ticks / _QUARTER_TURN_TICKS) * _QUARTER_TURN_TICKS
            tolerance_deg = _ZERO_TOLERANCE_DEG
        if (error_deg := _degrees(abs(table.within_half_turn(seen_ticks - zero)))) > tolerance_deg:
            cause = f"{joint} reads {error_deg} degrees away from the pose"
            next_step = f"pose it again, and check the horn and direction of servo {self._ids[joint]}"
            raise DeviceError(self._bus.device, cause, next_step)
        return zero

    def _check_direction(self, joint: str, moved_ticks: int, wanted_ticks: int) -> None:
        servo, progress = self._ids[joint], moved_ticks / wanted_ticks
        if abs(progress) < _LEAST_PROGRESS:
            next_step = f"pose it again, and check that its id is {servo}"
            raise DeviceError(self._bus.device, f"{joint} hardly moved from park to home", next_step)
        if progress < 0:
            change = "remove it from" if servo in self._wiring.reversed else "add it to"
            next_step = f"if the pose was right, servo {servo} counts backwards: {change} 'reversed'"
            raise DeviceError(self._bus.device, f"{joint} moved the wrong way from park to home", next_step)


def _degrees(ticks: int) -> int:
    return round(ticks * 360 / table.TURN_TICKS)
