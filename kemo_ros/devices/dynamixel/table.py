"""The X series' control table, from the ROBOTIS e-Manual."""

import math
from typing import NamedTuple


class Register(NamedTuple):
    name: str
    address: int
    size: int
    signed: bool = False

    @property
    def in_eeprom(self) -> bool:
        """Kept without power, and writable only with torque off."""
        return self.address < 64


MODEL = Register("Model Number", 0, 2)
FIRMWARE = Register("Firmware Version", 6, 1)
RETURN_DELAY = Register("Return Delay Time", 9, 1)
DRIVE_MODE = Register("Drive Mode", 10, 1)
OPERATING_MODE = Register("Operating Mode", 11, 1)
SECONDARY_ID = Register("Secondary ID", 12, 1)
HOMING_OFFSET = Register("Homing Offset", 20, 4, signed=True)
CURRENT_LIMIT = Register("Current Limit", 38, 2)
VELOCITY_LIMIT = Register("Velocity Limit", 44, 4)
MAX_POSITION = Register("Max Position Limit", 48, 4)
MIN_POSITION = Register("Min Position Limit", 52, 4)
TORQUE = Register("Torque Enable", 64, 1)
HARDWARE_ERROR = Register("Hardware Error Status", 70, 1)
WATCHDOG = Register("Bus Watchdog", 98, 1, signed=True)
GOAL_CURRENT = Register("Goal Current", 102, 2, signed=True)
PROFILE_ACCELERATION = Register("Profile Acceleration", 108, 4)
PROFILE_VELOCITY = Register("Profile Velocity", 112, 4)
GOAL_POSITION = Register("Goal Position", 116, 4, signed=True)
POSITION = Register("Present Position", 132, 4, signed=True)

TURN_TICKS = 4096
TICKS_PER_RAD = TURN_TICKS / math.tau
VELOCITY_UNIT_TICKS_PER_S = 0.229 * TURN_TICKS / 60

POSITION_MODE, CURRENT_LIMITED_MODE = 3, 5
REVERSE_BIT, TIMED_PROFILE_BIT, TORQUE_ON_GOAL_BIT = 1, 4, 8  # of the drive mode

ALERTS = {0: "input voltage", 2: "overheating", 3: "encoder", 4: "electrical shock", 5: "overload"}  # by bit

X_SERIES = range(1000, 2000)  # model numbers
_X330 = (1190, 1200, 1210, 1220, 1230, 1240)
_XM_AND_XH_W = (1000, 1010, 1020, 1030, 1100, 1110, 1120, 1130)
CURRENT_UNIT_MA = dict.fromkeys(_X330, 1.0) | dict.fromkeys(_XM_AND_XH_W, 2.69)


def has_fast_read(model: int, firmware: int) -> bool:
    return firmware >= (46 if model in _X330 else 45)


def within_half_turn(ticks: int) -> int:
    return (ticks + TURN_TICKS // 2) % TURN_TICKS - TURN_TICKS // 2
