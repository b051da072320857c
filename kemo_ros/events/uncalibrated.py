"""Detector settings for a robot that has no demonstrations yet, as while the first are being recorded."""

from kemo_ros.events.settings import AutoSettings, DetectorSettings, Gripper
from kemo_ros.robot import Robot, is_gripper


def settings_for(robot: Robot) -> AutoSettings | DetectorSettings:
    """Gripper strokes, scaled by the robot file's limits. With no gripper, the paper's pauses."""
    scales = [1 / (joint.upper - joint.lower) if joint.upper > joint.lower else 0.0 for joint in robot.joints]
    grippers = [
        Gripper(joints=(at,), weights=(scales[at],), noise=0.02, min_stroke=(0.1, 0.1), mid_stroke=(0.2, 0.2))
        for at, name in enumerate(robot.joint_names)
        if is_gripper(name)
    ]
    if not grippers:
        return DetectorSettings()
    still_within = (0.01,) * len(scales)
    return AutoSettings(
        scales=tuple(scales), still_within=still_within, grippers=tuple(grippers), arms=(), watch_scene=False
    )
