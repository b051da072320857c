"""Bends an arm's velocity so that it slows towards an obstacle and slides along it.

This is what makes contact smooth. What makes it safe is the check in workspace_escape.
"""

import numpy as np

from kemo_ros.control.kinematics import AXES, along, dot, gradient, jit, scaled, vector
from kemo_ros.wiring.workspace import ZERO

# Near an obstacle, errors close in proportion, so the hand settles on the free pose nearest its target.
_GAIN_PER_S = 25.0
# A gap closes no faster than in this time, plus two ticks and this share of the time it takes to stop.
_LEAD_S = 0.01
_STOP_SHARE = 0.75
# Giving way by one radian of the hand, or of any joint, costs as much as by these distances of the hand.
_TURN_M = 0.2
_JOINT_M = 0.05
_SWEEPS = 40
_TOLERANCE = 1e-5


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
    for row in range(len(rows)):
        pulled = proposed = 0.0
        for index, joint in enumerate(joints):
            pulled += rows[row, index] * velocity[index]
            proposed += rows[row, index] * joint.proposed
        hindered |= min(pulled, proposed) < min(bounds[row], 0.0) - _TOLERANCE
    if not hindered:
        return -1
    forces = _project(velocity, _compliance(links, points, len(joints), arm), rows, bounds, joints, arm)
    for index, joint in enumerate(joints):
        if joint.arm == arm:
            joint.proposed = min(max(velocity[index], joint.low), joint.high)
    name, strongest = -1, 0.0
    for row in range(len(rows)):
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
    """The conditions `rows @ velocity >= bounds` that this tick's velocity could break."""
    stop_s, speeds = 0.0, np.zeros(len(points))
    for index, joint in enumerate(joints):
        if joint.arm == arm:
            stop_s = max(stop_s, abs(joint.velocity) / joint.acceleration * (not joint.grips))
            for point in range(len(points)):
                speeds[point] += reach[point, index] * max(-joint.low, joint.high)
    horizon_s = _LEAD_S + 2 * dt_s + _STOP_SHARE * stop_s
    rows, theirs = np.empty((len(pairs), len(joints))), np.empty(len(joints))
    bounds, names, count = np.empty(len(pairs)), np.empty(len(pairs), np.int64), 0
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
    return rows[:count], bounds[:count], names[:count]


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
def _compliance(links: np.ndarray, points: np.ndarray, size: int, arm: int) -> np.ndarray:
    """The inverse of the cost of giving way, which is mostly how far the hand moves and turns."""
    hand = 0
    for index, point in enumerate(points):
        if point.arm == arm:
            hand = index
    centre, count = ZERO, 0
    for point in points:
        if point.link == points[hand].link:
            centre, count = along(centre, vector(point.at), 1.0), count + 1
    matrix, row, pushed = np.zeros((size, size)), np.empty(size), np.empty(size)
    for index in range(size):
        matrix[index, index] = 1.0 / _JOINT_M**2
    for axis in range(6):
        unit = AXES[axis % 3]
        gradient(links, points[hand], scaled(centre, 1.0 / count), unit, row)
        for index in range(points[hand].base, points[hand].link + 1):
            link = links[index]
            if axis >= 3:
                row[link.joint] = _TURN_M * dot(vector(link.direction), unit) * (not link.slides)
        if points[hand].gripper != links[points[hand].base].joint:
            row[points[hand].gripper] = 0.0
        # Sherman-Morrison: add this row's square to the cost.
        scale = 1.0 / (1.0 + _push(matrix, row, pushed))
        for i in range(size):
            for j in range(size):
                matrix[i, j] -= pushed[i] * pushed[j] * scale
    if points[hand].gripper != links[points[hand].base].joint:
        matrix[points[hand].gripper, points[hand].gripper] = 1.0  # the arm gives way, not the grasp
    return matrix


@jit
def _push(compliance: np.ndarray, row: np.ndarray, pushed: np.ndarray) -> float:
    """Set `pushed` to compliance @ row, and return row @ pushed."""
    total = 0.0
    for i in range(len(row)):
        pushed[i] = 0.0
        for j in range(len(row)):
            pushed[i] += compliance[i, j] * row[j]
        total += row[i] * pushed[i]
    return total


@jit
def _project(
    velocity: np.ndarray,
    compliance: np.ndarray,
    rows: np.ndarray,
    bounds: np.ndarray,
    joints: np.ndarray,
    arm: int,
) -> np.ndarray:
    """Change `velocity` as cheaply as meets the rows and the joints' limits, by Hildreth's method.

    Returns how hard each row pushed.
    """
    size = len(velocity)
    pushes, yields = np.empty(rows.shape), np.empty(len(rows))
    for row in range(len(rows)):
        yields[row] = _push(compliance, rows[row], pushes[row]) + 1e-6
    forces, holds = np.zeros(len(rows)), np.zeros(size)
    for _ in range(_SWEEPS):
        moved = 0.0
        for index, joint in enumerate(joints):
            if joint.arm == arm:
                free = velocity[index] - holds[index] * compliance[index, index]
                step = min(max(free, joint.low), joint.high) - velocity[index]
                change = step / compliance[index, index]
                holds[index] += change
                moved += abs(step)
                for other in range(size):
                    velocity[other] += change * compliance[index, other]
        for row in range(len(rows)):
            short = bounds[row]
            for index in range(size):
                short -= rows[row, index] * velocity[index]
            change = max(short / yields[row], -forces[row])
            forces[row] += change
            moved += abs(change) * yields[row]
            for index in range(size):
                velocity[index] += change * pushes[row, index]
        if moved < _TOLERANCE:
            break
    return forces
