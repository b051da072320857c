"""Bends an arm's velocity so that it slows towards an obstacle and slides along it.

This is what makes contact smooth. What makes it safe is the check in workspace_escape.
"""

import numpy as np

from kemo_ros.control.kinematics import AXES, along, dot, gradient, jit, scaled, vector
from kemo_ros.control.workspace_projection import TOLERANCE, inner, project
from kemo_ros.wiring.workspace import ZERO

# Near an obstacle, errors close in proportion, so the hand settles on the free pose nearest its target.
_GAIN_PER_S = 25.0
# A gap closes no faster than in this time, plus two ticks and this share of the time it takes to stop.
_LEAD_S = 0.01
_STOP_SHARE = 0.75
# Giving way by one radian of the hand, or of any joint, costs as much as by these distances of the hand.
_TURN_M = 0.2
_JOINT_M = 0.05


@jit
def steer(
    links: np.ndarray,
    points: np.ndarray,
    pairs: np.ndarray,
    reach: np.ndarray,
    joints: np.ndarray,
    arm: int,
    dt_s: float,
) -> int:
    """Replace the arm's `proposed` velocity if it nears an obstacle too fast. Returns its name, or -1."""
    rows, bounds, names = _limits(links, points, pairs, reach, joints, arm, dt_s)
    velocity = _pull(joints, arm)
    hindered = False
    for row in range(len(names)):
        pulled, proposed = inner(rows[row], velocity), 0.0
        for index, joint in enumerate(joints):
            proposed += rows[row, index] * joint.proposed
        hindered |= min(pulled, proposed) < min(bounds[row], 0.0) - TOLERANCE
    if not hindered:
        return -1
    forces = project(velocity, _compliance(links, points, joints, arm), rows, bounds)
    for index, joint in enumerate(joints):
        if joint.arm == arm:
            joint.proposed = min(max(velocity[index], joint.low), joint.high)
    name, strongest = -1, 0.0
    for row in range(len(names)):
        if forces[row] > strongest:
            name, strongest = names[row], forces[row]
    return name


@jit
def _limits(
    links: np.ndarray,
    points: np.ndarray,
    pairs: np.ndarray,
    reach: np.ndarray,
    joints: np.ndarray,
    arm: int,
    dt_s: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The conditions `rows @ velocity >= bounds` that this tick's velocity could break.

    First come those of the obstacles, whose names are returned too, and then the joints' own limits.
    """
    stop_s, speeds = 0.0, np.zeros(len(points))
    for index, joint in enumerate(joints):
        if joint.arm == arm:
            stop_s = max(stop_s, abs(joint.velocity) / joint.acceleration * (not joint.grips))
            for point in range(len(points)):
                speeds[point] += reach[point, index] * max(-joint.low, joint.high)
    horizon_s = _LEAD_S + 2 * dt_s + _STOP_SHARE * stop_s
    most = len(pairs) + 2 * len(joints)
    rows, theirs = np.empty((most, len(joints))), np.empty(len(joints))
    bounds, names, count = np.empty(most), np.empty(len(pairs), np.int64), 0
    for pair in pairs:
        if pair.arms[0] != arm and pair.arms[1] != arm:
            continue
        side, shared = int(pair.arms[1] == arm), pair.arms[1] >= 0
        ends = ((pair.start, pair.end), (pair.other, pair.other + 1))
        # Two arms each get half of the gap, so neither ever pushes the other aside.
        bound = (pair.rest - pair.gap) / horizon_s * (0.5 if shared else 1.0)
        if -bound > max(speeds[ends[side][0]], speeds[ends[side][1]]):
            continue
        away = scaled(vector(pair.normal), 1.0 - 2 * side)
        gradient(links, points[ends[side][0]], vector(pair.spots[side]), away, rows[count])
        if shared:
            gradient(links, points[ends[1 - side][0]], vector(pair.spots[1 - side]), away, theirs)
        worst = closing = 0.0
        for index, joint in enumerate(joints):
            worst += min(rows[count, index] * joint.low, rows[count, index] * joint.high)
            if shared:
                closing += theirs[index] * joint.velocity
        # It may follow an arm that is backing away.
        bounds[count], names[count] = bound + min(closing, 0.0), pair.names[side]
        count += worst < bounds[count]
    names = names[:count]
    for index, joint in enumerate(joints):
        if joint.arm == arm:
            rows[count : count + 2] = 0.0
            rows[count, index], bounds[count] = 1.0, joint.low
            rows[count + 1, index], bounds[count + 1] = -1.0, -joint.high
            count += 2
    return rows[:count], bounds[:count], names


@jit
def _pull(joints: np.ndarray, arm: int) -> np.ndarray:
    """The velocity that heads straight for the target. Limits scale it whole, to keep its direction."""
    gain, share, velocity = _GAIN_PER_S, 1.0, np.zeros(len(joints))
    for joint in joints:
        if joint.arm == arm and not joint.grips and abs(joint.error) > 1e-9:
            gain = min(gain, joint.closing / abs(joint.error))
    for index, joint in enumerate(joints):
        if joint.arm == arm and not joint.grips:
            velocity[index] = joint.drift + gain * joint.error
            share = min(share, joint.fastest / max(abs(velocity[index]), 1e-9))
    for index, joint in enumerate(joints):
        velocity[index] = joint.proposed if joint.grips else share * velocity[index]
    return velocity


@jit
def _compliance(links: np.ndarray, points: np.ndarray, joints: np.ndarray, arm: int) -> np.ndarray:
    """The inverse of the cost of giving way, which is mostly how far the hand moves and turns."""
    hand, size = 0, len(joints)
    for index, point in enumerate(points):
        if point.arm == arm:
            hand = index
    centre, count = ZERO, 0
    for point in points:
        if point.link == points[hand].link:
            centre, count = along(centre, vector(point.at), 1.0), count + 1
    matrix, row, pushed = np.zeros((size, size)), np.empty(size), np.empty(size)
    for index, joint in enumerate(joints):
        matrix[index, index] = 1.0 if joint.grips else 1.0 / _JOINT_M**2  # the arm gives way, not the grasp
    for axis in range(6):
        unit = AXES[axis % 3]
        gradient(links, points[hand], scaled(centre, 1.0 / count), unit, row)
        if axis >= 3:
            for index in range(points[hand].root, points[hand].link + 1):
                link = links[index]
                row[link.joint] = _TURN_M * dot(vector(link.direction), unit) * (not link.slides)
        if joints[points[hand].gripper].grips:
            row[points[hand].gripper] = 0.0
        # Sherman-Morrison: add this row's square to the cost.
        for index in range(size):
            pushed[index] = inner(matrix[index], row)
        scale = 1.0 / (1.0 + inner(row, pushed))
        for i in range(size):
            for j in range(size):
                matrix[i, j] -= pushed[i] * pushed[j] * scale
    return matrix
