"""Turning a follower's torque on so that it stays where it is."""

import math
import time
from collections.abc import Sequence

import numpy as np

from kemo_ros.devices.dynamixel import shadows, table
from kemo_ros.devices.dynamixel.bus import Bus, Values
from kemo_ros.devices.dynamixel.calibration import Calibration, Scale
from kemo_ros.devices.dynamixel.wiring import DynamixelFollowerWiring
from kemo_ros.devices.interfaces import DeviceError
from kemo_ros.robot import Joint, is_gripper

_CREEP_VELOCITY = 10  # in the servo's unit: 14 degrees a second
_SAG_TICKS = 30  # how far a loaded joint hangs below its goal
_RESTING_BEYOND_LIMIT_TICKS = 100  # a limp arm settles on its stops, past the servo's own limits
_LIMIT_ROUNDING_TICKS = 12
_SPEED_HEADROOM = 1.25


class Enabling:
    """Constructing this only reads, and raises if the arm cannot be enabled safely."""

    def __init__(
        self, bus: Bus, wiring: DynamixelFollowerWiring, joints: Sequence[Joint], calibration: Calibration
    ) -> None:
        self._bus, self._wiring, self._joints, self._calibration = bus, wiring, joints, calibration
        self._gripping = np.array([joint.unit == "opening" or is_gripper(joint.name) for joint in joints])
        self._grippers = [servo for servo, grips in self.by_servo(self._gripping).items() if grips]
        shadows.check_pairing(bus, wiring.shadows)
        shadows.check_aligned(bus, wiring.shadows)
        self._currents = {servo: self._goal_current(servo) for servo in self._grippers}
        self._modes, self._drive_modes, self._to_release = self._wanted_modes()
        self.lowest_ticks, self.highest_ticks = self._servo_limits()
        self._check_reach()
        self._resting_ticks()

    def enable(self) -> np.ndarray:
        """Return the goals that it now holds, in ticks."""
        bus = self._bus
        bus.write(table.TORQUE, dict.fromkeys(self._to_release, 0))
        bus.write(table.DRIVE_MODE, self._drive_modes)
        bus.write(table.OPERATING_MODE, self._modes)  # resets the profile and the goal current
        # Should a servo head for an old goal after all, it only creeps until it gets the new one.
        bus.write_all(table.PROFILE_ACCELERATION, 0)
        bus.write_all(table.PROFILE_VELOCITY, _CREEP_VELOCITY)
        # Left alone, a servo holds its last goal. The watchdog would add nothing but locked goals.
        bus.write_all(table.WATCHDOG, 0)
        bus.write(table.GOAL_CURRENT, self._currents)
        holding = self._read(table.TORQUE) > 0
        goals, _ = self._goals_here(holding)
        bus.write(table.GOAL_POSITION, self.by_servo(goals), _about_there)
        bus.write_all(table.TORQUE, 1)
        goals, creep_ticks = self._goals_here(holding)  # again, as torque can change the count
        bus.write(table.GOAL_POSITION, self.by_servo(goals))
        time.sleep(creep_ticks / (_CREEP_VELOCITY * table.VELOCITY_UNIT_TICKS_PER_S))
        bus.write(table.PROFILE_VELOCITY, self.by_servo(self._profile_velocities()))
        return goals

    def scale(self) -> Scale:
        # In position mode the joint's range lies in the servo's first turn; a gripper can be in any.
        ticks = self._read(table.POSITION)
        return Scale(self._calibration.joints, self._joints, np.where(self._gripping, ticks, 2048))

    def by_servo(self, values: np.ndarray) -> Values:
        """Give each shadow its servo's value."""
        by_id = dict(zip(self._wiring.ids, values.astype(int).tolist(), strict=True))
        return by_id | {shadow: by_id[servo] for servo, shadow in self._wiring.shadows.items()}

    def _read(self, register: table.Register) -> np.ndarray:
        return np.array(list(self._bus.read(register, self._wiring.ids).values()))

    def _goal_current(self, servo: int) -> int:
        model = self._bus.read(table.MODEL, [servo])[servo]
        if model not in table.CURRENT_UNIT_MA:
            cause = f"the gripper's servo {servo} (model {model}) has no known way to limit its current"
            raise DeviceError(self._bus.device, cause, "use an XL330, XC330, XM or XH-W servo there")
        unit_ma, wanted_ma = table.CURRENT_UNIT_MA[model], self._wiring.gripper_current_ma
        limit_ma = self._bus.read(table.CURRENT_LIMIT, [servo])[servo] * unit_ma
        if wanted_ma > limit_ma:
            cause = f"gripper_current_ma is {wanted_ma}, but servo {servo} allows {math.floor(limit_ma)}"
            raise DeviceError(self._bus.device, cause, "lower it, or raise Current Limit in Dynamixel Wizard")
        return max(1, round(wanted_ma / unit_ma))

    def _wanted_modes(self) -> tuple[Values, Values, list[int]]:
        """Operating and drive modes, and the grippers that must let go to change theirs."""
        bus = self._bus
        modes = self.by_servo(np.where(self._gripping, table.CURRENT_LIMITED_MODE, table.POSITION_MODE))
        found_modes, found_drives = bus.read(table.OPERATING_MODE), bus.read(table.DRIVE_MODE)
        unwanted = table.TIMED_PROFILE_BIT | table.TORQUE_ON_GOAL_BIT
        drives = {servo: bits & ~unwanted for servo, bits in found_drives.items()}
        to_release = []
        for servo, torque in bus.read(table.TORQUE).items():
            if torque and (found_modes[servo], found_drives[servo]) != (modes[servo], drives[servo]):
                if servo not in self._grippers:
                    cause = (
                        f"servo {servo} is holding in another program's mode, and changing it would drop it"
                    )
                    raise DeviceError(bus.device, cause, "support the arm, and switch its power off and on")
                to_release.append(servo)
        return modes, drives, to_release

    def _servo_limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The goals that each joint's servos accept; they ignore any other, in silence."""
        lows, highs = self._bus.read(table.MIN_POSITION), self._bus.read(table.MAX_POSITION)
        pairs = [(servo, self._wiring.shadows.get(servo, servo)) for servo in self._wiring.ids]
        lowest = np.where(self._gripping, -np.inf, [max(lows[a], lows[b]) for a, b in pairs])
        highest = np.where(self._gripping, np.inf, [min(highs[a], highs[b]) for a, b in pairs])
        return lowest, highest

    def _check_reach(self) -> None:
        scale = self.scale()
        ends = np.sort([scale.positions(self.lowest_ticks), scale.positions(self.highest_ticks)], axis=0)
        slack = _LIMIT_ROUNDING_TICKS / table.TICKS_PER_RAD
        for joint, lowest, highest in zip(self._joints, *ends, strict=True):
            if joint.lower < lowest - slack or joint.upper > highest + slack:
                cause = f"the servo of {joint.name} only reaches from {lowest:.3f} to {highest:.3f}"
                raise DeviceError(self._bus.device, cause, "narrow that joint's limits in the robot file")

    def _resting_ticks(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each servo is, and the nearest goal that it accepts."""
        ticks = self._read(table.POSITION)
        # A limp servo counts past one turn; torque in position mode folds that back.
        ticks = np.where(self._gripping | (self._read(table.TORQUE) > 0), ticks, ticks % table.TURN_TICKS)
        goals = ticks.clip(self.lowest_ticks, self.highest_ticks)
        for joint, beyond in zip(self._joints, np.abs(goals - ticks), strict=True):
            if beyond > _RESTING_BEYOND_LIMIT_TICKS:
                cause = f"{joint.name} is {beyond / table.TICKS_PER_RAD:.2f} rad beyond its servo's limit"
                raise DeviceError(self._bus.device, cause, "move it back by hand")
        return ticks, goals

    def _goals_here(self, holding: np.ndarray) -> tuple[np.ndarray, float]:
        """Goals that keep it still, and the furthest that a joint must creep to be within its limits."""
        ticks, nearest = self._resting_ticks()
        old = self._read(table.GOAL_POSITION)
        # An arm that is already holding keeps its goals, or every restart would lower it and loosen its grip.
        kept = holding & (self._gripping | (np.abs(old - ticks) <= _SAG_TICKS))
        goals = np.where(kept, old, nearest).clip(self.lowest_ticks, self.highest_ticks)
        return goals, float(np.abs(nearest - ticks).max())

    def _profile_velocities(self) -> np.ndarray:
        """A goal that comes after a gap is approached at about the joint's own top speed."""
        ticks_per_s = np.abs(self.scale().ticks_per_unit) * [joint.max_velocity for joint in self._joints]
        needed, limits = ticks_per_s / table.VELOCITY_UNIT_TICKS_PER_S, self._read(table.VELOCITY_LIMIT)
        # Old firmware refuses more than its Velocity Limit; 0 means as fast as it can.
        return np.where(needed > limits, 0, np.minimum(np.ceil(needed * _SPEED_HEADROOM), limits))


def _about_there(stored_ticks: int, goal_ticks: int) -> bool:
    """The manual does not say whether a limp servo keeps a goal or replaces it with its position."""
    return abs(table.within_half_turn(stored_ticks - goal_ticks)) <= _RESTING_BEYOND_LIMIT_TICKS
