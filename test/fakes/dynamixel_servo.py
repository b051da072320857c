"""One X-series servo, as the ROBOTIS e-Manual describes it. It shares no code with the driver."""

TURN = 4096
XL330, XM430, XM540, XL430 = 1200, 1020, 1120, 1060
RANGE_ERROR, LIMIT_ERROR, ACCESS_ERROR = 4, 6, 7

# name: (address, bytes, factory value)
TABLE = {
    "model": (0, 2, XM430),
    "firmware": (6, 1, 46),
    "id": (7, 1, 1),
    "return_delay": (9, 1, 250),
    "drive_mode": (10, 1, 0),
    "mode": (11, 1, 3),
    "secondary_id": (12, 1, 255),
    "homing_offset": (20, 4, 0),
    "current_limit": (38, 2, 1193),
    "velocity_limit": (44, 4, 200),
    "max_position": (48, 4, 4095),
    "min_position": (52, 4, 0),
    "torque": (64, 1, 0),
    "hardware_error": (70, 1, 0),
    "watchdog": (98, 1, 0),
    "goal_current": (102, 2, 0),
    "profile_acceleration": (108, 4, 0),
    "profile_velocity": (112, 4, 0),
    "goal": (116, 4, 0),
    "position": (132, 4, 0),
}
_NAMES = {(address, size): name for name, (address, size, _) in TABLE.items()}


class Servo:
    """Registers are attributes. `shaft` is where it really is, in ticks. It reaches goals at once.

    It assumes the worst where the manual is silent: torque heads for whatever goal was there before.
    """

    def __init__(self, id, shaft=2048, baud_rate=1000000, **registers):
        assert registers.keys() <= TABLE.keys()
        vars(self).update({name: value for name, (_, _, value) in TABLE.items() if name != "position"})
        vars(self).update(registers, id=id)
        self.shaft, self.baud_rate = shaft, baud_rate
        self.partner = None  # the servo whose shaft this one is bolted to
        self.misalignment = 0
        self.stop = None  # (lowest, highest) shaft positions, as when an object is in the gripper
        self.unplugged = False
        self.goal_follows_shaft = False  # while limp: the other way to read the manual
        self.moves = []  # (from, to) of every move that it made itself
        self.writes = []  # (register, value) of every write that reached it
        self._fold()

    @property
    def position(self):
        # Interbotix's driver relies on the offset counting backwards in reverse mode.
        offset = -self.homing_offset if self.drive_mode & 1 else self.homing_offset
        ignored = self.mode == 3 and abs(offset) > 1024
        return self._actual() - self._forgotten + (0 if ignored else offset)

    def power_cycle(self):
        vars(self).update({name: 0 for name, (address, _, _) in TABLE.items() if 64 <= address < 132})
        self._fold()

    def shut_down(self, error_bit):
        self.hardware_error |= 1 << error_bit
        self.torque = 0

    def read(self, address, size):
        if self.goal_follows_shaft and not self.torque:
            self.goal = self.position
        return (getattr(self, _NAMES[address, size]) % 256**size).to_bytes(size, "little")

    def write(self, address, data, through_secondary_id=False):
        """Return the error code."""
        name = _NAMES[address, len(data)]
        value = int.from_bytes(data, "little", signed=len(data) > 1)
        self.writes.append((name, value))
        if address < 64 and (self.torque or through_secondary_id):
            return ACCESS_ERROR
        if name in ("goal", "goal_current") and self.watchdog == -1:
            return RANGE_ERROR
        if name == "goal" and self.mode == 3 and not self.min_position <= value <= self.max_position:
            return LIMIT_ERROR
        if name == "goal_current" and abs(value) > self.current_limit:
            return LIMIT_ERROR
        if name == "profile_velocity" and value > self.velocity_limit:
            return LIMIT_ERROR
        if name == "torque" and self.hardware_error:
            return 0
        changed = getattr(self, name) != value
        setattr(self, name, value)
        if name == "mode" and changed:
            self.profile_velocity = self.profile_acceleration = 0
            self.goal_current = self.current_limit
        if name == "goal" and self.drive_mode & 8:
            self.torque = 1
        if name in ("mode", "torque") and changed and value and self.mode == 3:
            self._fold()
        if name == "torque" and changed and self.goal_follows_shaft:
            self.goal = self.position
        if name in ("goal", "torque") and self.torque:
            self._move()
        return 0

    def _actual(self):
        return self.partner.shaft + self.misalignment if self.partner else self.shaft

    def _fold(self):
        self._forgotten = self._actual() // TURN * TURN

    def _move(self):
        target = self.shaft + self.goal - self.position
        if self.stop:
            target = min(max(target, self.stop[0]), self.stop[1])
        if target != self.shaft and not self.partner:
            self.moves.append((self.shaft, target))
            self.shaft = target
