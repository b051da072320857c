"""Joints with two servos, face to face. Both get the same goal, so they fight unless they read alike."""

from collections.abc import Mapping

from kemo_ros.devices.dynamixel import table
from kemo_ros.devices.dynamixel.bus import Bus
from kemo_ros.devices.dynamixel.calibration import RECALIBRATE
from kemo_ros.devices.interfaces import DeviceError

_BACKLASH_TICKS = 20
_LARGEST_OFFSET_TICKS = 1024  # position mode ignores more


def check_pairing(bus: Bus, shadows: Mapping[int, int]) -> None:
    drive_modes = bus.read(table.DRIVE_MODE)
    for servo, shadow in shadows.items():
        if not (drive_modes[servo] ^ drive_modes[shadow]) & table.REVERSE_BIT:
            cause = f"servo {servo} and its shadow {shadow} have the same direction, and would fight"
            raise DeviceError(bus.device, cause, "restore the maker's Drive Mode in Dynamixel Wizard")
    for servo, obeyed in bus.read(table.SECONDARY_ID).items():
        if obeyed != servo and obeyed in bus.ids and shadows.get(obeyed) != servo:
            cause = f"servo {servo} also obeys what is sent to servo {obeyed}"
            next_step = "list it under shadows, or set its Secondary ID to 255 in Dynamixel Wizard"
            raise DeviceError(bus.device, cause, next_step)


def check_aligned(bus: Bus, shadows: Mapping[int, int]) -> None:
    for servo, shadow in shadows.items():
        if abs(gap := _gap_ticks(bus, servo, shadow)) > _BACKLASH_TICKS:
            cause = f"servo {servo} and its shadow {shadow} disagree by {abs(gap)} ticks, and would fight"
            raise DeviceError(bus.device, cause, RECALIBRATE)


def align(bus: Bus, shadows: Mapping[int, int]) -> None:
    """Set each shadow's homing offset so that it reads as its servo does. Torque must be off."""
    for servo, shadow in shadows.items():
        gap = _gap_ticks(bus, servo, shadow)
        before = bus.read(table.HOMING_OFFSET, [shadow])[shadow]
        # Sources disagree on the offset's sign in reverse mode, so both are tried.
        for offset in (before + gap, before - gap):
            if abs(offset) <= _LARGEST_OFFSET_TICKS:
                bus.write(table.HOMING_OFFSET, {shadow: offset})
                if abs(_gap_ticks(bus, servo, shadow)) <= abs(gap) // 2 + 1:
                    break
        else:
            bus.write(table.HOMING_OFFSET, {shadow: before})
            cause = f"shadow {shadow} is {abs(gap)} ticks from servo {servo}, and cannot be aligned"
            raise DeviceError(
                bus.device, cause, "keep the arm still, and check how the two horns are mounted"
            )


def _gap_ticks(bus: Bus, servo: int, shadow: int) -> int:
    ticks = bus.read(table.POSITION, [servo, shadow])
    return table.within_half_turn(ticks[servo] - ticks[shadow])
