"""Where the ends of each arm's capsules are, and how they move with its joints.

The compiled functions run many times a tick, so vectors are tuples, which never allocate.
"""

import math

import numba
import numpy as np

from kemo_ros.robot import Robot
from kemo_ros.wiring.workspace import Arm, Link, Vector, Workspace

# For functions that only compiled code calls.
jit = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)

AXES = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))

# `at`, `frame` and `direction` are outputs of `place`, in the workspace's frame.
LINK = np.dtype(
    [
        *[("joint", "i8"), ("first", "?"), ("slides", "?")],
        *[("origin", "f8", 3), ("rotation", "f8", (3, 3)), ("axis", "f8", 3)],
        *[("at", "f8", 3), ("frame", "f8", (3, 3)), ("direction", "f8", 3)],
    ],
    align=True,
)
POINT = np.dtype(
    [
        *[("arm", "i8"), ("root", "i8"), ("link", "i8"), ("gripper", "i8")],
        *[("local", "f8", 3), ("travel", "f8", 3), ("radius", "f8")],
        ("at", "f8", 3),
    ],
    align=True,
)


def build(robot: Robot, workspace: Workspace) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Links, points (two in a row for each capsule), and reach (points, joints).

    Reach bounds how far a point moves for one unit of a joint, in any pose.
    """
    links: list[tuple] = []
    points, reach = [], []
    for number, arm in enumerate(workspace.arms):
        base = len(links)
        gripper = robot.joint_names.index(arm.gripper or arm.joints[0])  # with none, nothing has travel
        opening = _farthest(robot, gripper)
        turning, sliding, lever_m = np.zeros((3, len(robot.joints)))
        for name, link in zip(arm.joints, arm.links, strict=True):
            joint = robot.joint_names.index(name)
            slides, first = robot.joints[joint].unit == "m", len(links) == base
            links.append((joint, first, slides, *_mount(arm, link, first), 0, 0, 0))
            lever_m += turning * (math.hypot(*link.origin_m) + slides * _farthest(robot, joint))
            (sliding if slides else turning)[joint] = 1.0
            for part in link.capsules:
                travel_m = math.hypot(*part.travel_m)
                for end in (part.from_m, part.to_m):
                    points.append(
                        (number, base, len(links) - 1, gripper, end, part.travel_m, part.radius_m, 0)
                    )
                    reach.append(sliding + lever_m + turning * (math.hypot(*end) + travel_m * opening))
                    reach[-1][gripper] += travel_m
    return np.array(links, LINK), np.array(points, POINT), np.array(reach)


def _farthest(robot: Robot, joint: int) -> float:
    return max(-robot.joints[joint].lower, robot.joints[joint].upper)


def _mount(arm: Arm, link: Link, first: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    origin, rotation = np.array(link.origin_m), _rotation(link.rpy_rad)
    if first:
        base = _rotation(arm.base_rpy_rad)
        origin, rotation = arm.base_m + base @ origin, base @ rotation
    return origin, rotation.T, np.array(link.axis) / math.hypot(*link.axis)


def _rotation(rpy_rad: Vector) -> np.ndarray:
    (cr, cp, cy), (sr, sp, sy) = np.cos(rpy_rad), np.sin(rpy_rad)
    roll = np.array([[1, 0, 0], [0, cr, -sr], [0, sr, cr]])
    pitch = np.array([[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]])
    return np.array([[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]]) @ pitch @ roll


@jit
def vector(values: np.ndarray) -> Vector:
    return values[0], values[1], values[2]


@jit
def store(values: np.ndarray, a: Vector) -> None:
    values[0], values[1], values[2] = a


@jit
def along(a: Vector, b: Vector, share: float) -> Vector:
    """a + share * b"""
    return a[0] + share * b[0], a[1] + share * b[1], a[2] + share * b[2]


@jit
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@jit
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@jit
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@jit
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@jit
def _rotated(frame: np.ndarray, a: Vector) -> Vector:
    """A frame's rows are its axes."""
    return (
        frame[0, 0] * a[0] + frame[1, 0] * a[1] + frame[2, 0] * a[2],
        frame[0, 1] * a[0] + frame[1, 1] * a[1] + frame[2, 1] * a[2],
        frame[0, 2] * a[0] + frame[1, 2] * a[1] + frame[2, 2] * a[2],
    )


@jit
def place(links: np.ndarray, points: np.ndarray, position: np.ndarray) -> None:
    """Forward kinematics."""
    for index in range(len(links)):
        link, parent = links[index], links[index - 1]
        at = vector(link.origin)
        if not link.first:
            at = along(vector(parent.at), _rotated(parent.frame, at), 1.0)
        angle = 0.0 if link.slides else position[link.joint]
        axis, cosine, sine = vector(link.axis), math.cos(angle), math.sin(angle)
        for row in range(3):
            unit = AXES[row]
            turned = along(
                along(scaled(unit, cosine), cross(axis, unit), sine), axis, axis[row] * (1 - cosine)
            )
            turned = _rotated(link.rotation, turned)
            if not link.first:
                turned = _rotated(parent.frame, turned)
            link.frame[row, 0], link.frame[row, 1], link.frame[row, 2] = turned
        direction = _rotated(link.frame, axis)
        store(link.direction, direction)
        store(link.at, along(at, direction, position[link.joint]) if link.slides else at)
    for point in points:
        link = links[point.link]
        local = along(vector(point.local), vector(point.travel), position[point.gripper])
        store(point.at, along(vector(link.at), _rotated(link.frame, local), 1.0))


@jit
def gradient(links: np.ndarray, point: np.record, at: Vector, direction: Vector, out: np.ndarray) -> None:
    """How fast the spot `at`, on the capsule of `point`, moves along `direction` with each joint."""
    out[:] = 0.0
    for index in range(point.root, point.link + 1):
        link = links[index]
        axis = vector(link.direction)
        out[link.joint] = dot(direction, axis if link.slides else cross(axis, minus(at, vector(link.at))))
    out[point.gripper] += dot(direction, _rotated(links[point.link].frame, vector(point.travel)))
