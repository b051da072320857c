import enum

_NAMES = ("crank_4310", "linear_3507", "linear_4310", "flexible_4310", "yam_teaching_handle")
GripperType = enum.Enum("GripperType", {name.upper(): name for name in _NAMES})


class GripperForceLimiter:
    def __init__(self, max_force, gripper_type, arm_type, kp):
        self.max_force = max_force
