"""Lets an arm take a step only if it could then still brake to rest clear of everything.

That way of braking is the arm's escape. Each joint slows evenly from `escape_velocity` to rest in
`escape_s`. An arm whose step is refused follows the escape it already had, whatever the tick's length.
"""

import math

import numpy as np

from kemo_ros.control.kinematics import gradient, jit, place, vector
from kemo_ros.control.workspace_gaps import CUSHION_M, measure
from kemo_ros.control.workspace_projection import inner

# Bounds a tick's cost. A step that needs more poses than this to prove itself is refused.
_MAX_POSES = 80


@jit
def advance(
    links: np.ndarray,
    points: np.ndarray,
    pairs: np.ndarray,
    reach: np.ndarray,
    joints: np.ndarray,
    stepping: np.ndarray,
    dt_s: float,
) -> int:
    """Move each `stepping` arm at its proposed velocity if that is safe. Returns what stopped one, or -1."""
    floors, everyone, name = np.empty(len(pairs)), True, -1
    for index, pair in enumerate(pairs):
        floors[index] = max(pair.floor, pair.rest - CUSHION_M)
    for joint in joints:
        joint.step_velocity = joint.proposed  # final for a joint that belongs to no arm
    while True:
        for arm in range(len(stepping)):
            stepping[arm] = stepping[arm] and _plan_step(joints, arm, dt_s)
            if not stepping[arm]:
                _plan_escape(joints, arm, dt_s)
                everyone = False
        for joint in joints:
            joint.next_position = joint.position + joint.step_velocity * dt_s
        hit = _first_hit(links, points, pairs, reach, joints, stepping, floors)
        if hit < 0:
            break
        side = _culprit(links, points, pairs[hit], joints, stepping)
        stepping[pairs[hit].arms[side]], name = False, pairs[hit].names[side]
    if everyone:
        for index, pair in enumerate(pairs):
            pair.floor = floors[index]
    for joint in joints:
        joint.escape_velocity, joint.escape_s = joint.next_velocity, joint.next_s
        joint.position, joint.velocity = joint.next_position, joint.step_velocity
    return name


@jit
def _travel(velocity: float, stop_s: float, time_s: float) -> tuple[float, float]:
    """Distance and velocity, `time_s` into an escape."""
    if time_s >= stop_s:
        return 0.5 * velocity * stop_s, 0.0
    return velocity * time_s * (1.0 - 0.5 * time_s / stop_s), velocity * (1.0 - time_s / stop_s)


@jit
def _plan_step(joints: np.ndarray, arm: int, dt_s: float) -> bool:
    """Plan the proposed step and its escape. False if a joint could not then stop within its range."""
    # The joints stop together. Otherwise a hand gliding over the table would dip as it braked.
    together_s = 0.0
    for joint in joints:
        if joint.arm == arm and not joint.grips:
            together_s = max(together_s, abs(joint.proposed) / joint.acceleration)
    for joint in joints:
        if joint.arm == arm:
            speed, position = abs(joint.proposed), joint.position + joint.proposed * dt_s
            room = max(joint.upper - position if joint.proposed > 0.0 else position - joint.lower, 0.0)
            soonest_s = speed / joint.acceleration
            if 0.5 * speed * soonest_s > room + 1e-12:
                return False
            joint.next_velocity = joint.proposed
            latest_s = 0.0 if joint.grips else min(together_s, 2 * room / max(speed, 1e-12))
            joint.next_s = max(soonest_s, latest_s)
    return True


@jit
def _plan_escape(joints: np.ndarray, arm: int, dt_s: float) -> None:
    for joint in joints:
        if joint.arm == arm:
            distance, joint.next_velocity = _travel(joint.escape_velocity, joint.escape_s, dt_s)
            joint.step_velocity, joint.next_s = distance / dt_s, max(joint.escape_s - dt_s, 0.0)


@jit
def _first_hit(
    links: np.ndarray,
    points: np.ndarray,
    pairs: np.ndarray,
    reach: np.ndarray,
    joints: np.ndarray,
    stepping: np.ndarray,
    floors: np.ndarray,
) -> int:
    """A pair that the planned escapes may bring down to its floor, or -1.

    Each pair is measured again only when it could have closed, so nothing slips between two measurements.
    """
    speeds, accelerations = _bounds(points, reach, joints)
    due_s = np.zeros(len(pairs))
    position, velocity, row = np.empty(len(joints)), np.empty(len(joints)), np.empty(len(joints))
    end_s = time_s = stride_s = 0.0
    for joint in joints:
        end_s = max(end_s, joint.next_s)
    for index, pair in enumerate(pairs):
        # Two escapes were checked against each other when the later one was planned.
        if not (stepping[pair.arms[0]] or (pair.arms[1] >= 0 and stepping[pair.arms[1]])):
            due_s[index] = np.inf
    soonest = -1
    for _ in range(_MAX_POSES):
        for index, joint in enumerate(joints):
            distance, velocity[index] = _travel(joint.next_velocity, joint.next_s, time_s)
            position[index] = joint.next_position + distance
        place(links, points, position)
        next_s, slowing = np.inf, 1.0 - time_s / max(end_s, 1e-12)
        for index in range(len(pairs)):
            if due_s[index] <= time_s + stride_s:  # pairs that are nearly due share this pose
                pair = pairs[index]
                measure(points, pair)
                room, speed = pair.gap - floors[index], max(speeds[pair.start], speeds[pair.end])
                if room <= 0.0:
                    return index
                if pair.arms[1] >= 0:
                    speed += max(speeds[pair.other], speeds[pair.other + 1])
                safe_s = room / (speed * slowing)
                if pair.start == pair.end and time_s + safe_s < end_s:
                    # A point gliding along a face is fast but hardly closes: it must accelerate to get there.
                    gradient(links, points[pair.start], vector(pair.spots[0]), vector(pair.normal), row)
                    rate, bend = inner(row, velocity), accelerations[pair.start]
                    safe_s = max(safe_s, (rate + math.sqrt(rate * rate + 2 * bend * room)) / bend)
                due_s[index] = time_s + safe_s
            if due_s[index] < next_s:
                soonest, next_s = index, due_s[index]
        if next_s >= end_s:
            return -1
        time_s, stride_s = next_s, next_s - time_s
    return soonest


@jit
def _bounds(points: np.ndarray, reach: np.ndarray, joints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The most speed and acceleration that each point can have during the planned escapes."""
    speeds, accelerations = np.zeros(len(points)), np.zeros(len(points))
    for point in range(len(points)):
        turning = 0.0
        for index, joint in enumerate(joints):
            if reach[point, index] > 0.0 and joint.next_s > 0.0:
                speed = reach[point, index] * abs(joint.next_velocity)
                speeds[point] += speed
                accelerations[point] += speed / joint.next_s
                turning += abs(joint.next_velocity)
        accelerations[point] += 2 * turning * speeds[point]
    return speeds, accelerations


@jit
def _culprit(
    links: np.ndarray, points: np.ndarray, pair: np.record, joints: np.ndarray, stepping: np.ndarray
) -> int:
    """The side of the pair to stop: one that is still stepping, and of two, the one closing faster."""
    if pair.arms[1] < 0 or not stepping[pair.arms[1]]:
        return 0
    if not stepping[pair.arms[0]]:
        return 1
    row, lead = np.empty(len(joints)), 0.0
    for side, point in enumerate((pair.start, pair.other)):
        gradient(links, points[point], vector(pair.spots[side]), vector(pair.normal), row)
        for index, joint in enumerate(joints):
            lead += row[index] * joint.proposed
    return int(lead > 0.0)
