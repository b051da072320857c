"""Plans a follower's way to its park pose, clear of the workspace's obstacles."""

import numpy as np

from kemo_ros.control.limiter import Limiter
from kemo_ros.devices.yam.link import observe
from kemo_ros.devices.yam.wiring import YamFollowerWiring
from kemo_ros.robot import Robot

_STEP_RAD = 0.01
_STEP_S = 0.02
_SETTLE_STEPS = 100


def plan(
    device: str, wiring: YamFollowerWiring, robot: Robot, target: list[float]
) -> list[list[float]] | None:
    """Poses of the six arm joints from `target` to park, or None if something is in the way."""
    park = np.array([joint.home if joint.park is None else joint.park for joint in robot.joints])
    start = park.copy()
    for arm in robot.followers:
        if (
            arm is not wiring
            and isinstance(arm, YamFollowerWiring)
            and (state := observe(device, arm.channel))
        ):
            start[_columns(robot, arm)] = state["position"]
    start[_columns(robot, wiring)] = target
    own = _columns(robot, wiring)[:-1]
    route, hindered = _trace(robot, start, own, [park])
    if hindered:  # sliding along the table would sweep it, so rise first
        route, _ = _trace(robot, start, own, [robot.home, park])
    return (
        np.round(route[::-4][::-1], 4).tolist() if np.abs(route[-1] - park[own]).max() < _STEP_RAD else None
    )


def _columns(robot: Robot, arm: YamFollowerWiring) -> list[int]:
    return [robot.joint_names.index(name) for name in arm.joints]


def _trace(
    robot: Robot, start: np.ndarray, own: list[int], stops: list[np.ndarray]
) -> tuple[np.ndarray, bool]:
    """Where the limiter takes the arm through `stops` in straight lines, and whether it met an obstacle."""
    limiter, before, route, hindered = Limiter(robot, start), start, [], False
    for stop in stops:
        goal = start.copy()
        goal[own] = stop[own]
        targets = np.linspace(before, goal, 2 + int(np.abs(goal - before).max() / _STEP_RAD))
        for target in [*targets, *[goal] * _SETTLE_STEPS]:
            limiter.follow(before, target, _STEP_S)
            before, hindered = target, hindered or bool(limiter.blocked)
            route.append(limiter.position[own])
    return np.array(route), hindered
