"""Which joints are grippers, hands and arms: by name where names tell, otherwise by how they move."""

import re
from collections.abc import Sequence

import numpy as np

from kemo_ros.events.motion import Motion
from kemo_ros.events.settings import to_steps
from kemo_ros.robot import is_gripper

_HAND_WORDS = re.compile(
    r"finger|thumb|index|middle|pinky|knuckle|jaw|claw|(?<![a-z])(hand|ring|grip)(?![a-z])"
)
_RATE_WORDS = re.compile(r"velocity|speed|effort|torque|force|(?<![a-z])q?(vel|eff)(?![a-z])")
_SIDE_WORDS = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")
_SPEED_WINDOW_S = 0.2
_RESTING = 0.02  # of a joint's range, in that window
_MAX_DUTY = 0.3  # grippers rest for most of the time that the robot moves
_IDLE_SHARE = 0.1  # of the widest gripper's range
_DRIFT_SHARE = 0.02  # of its own reading
_SAME_HAND_CORRELATION = 0.7


def named_gripper(name: str) -> bool:
    return is_gripper(name) or bool(_HAND_WORDS.search(name.lower()))


def positions(names: Sequence[str], episodes: Sequence[np.ndarray]) -> np.ndarray:
    """Which columns can be followed as positions: no speeds or forces, and no angles that wrap around."""
    jumps = np.max([np.abs(np.diff(episode, axis=0)).max(0, initial=0.0) for episode in episodes], axis=0)
    wraps = np.isclose(jumps[:, None], (2 * np.pi, 360), rtol=0.01).any(1)
    return np.logical_and(~wraps, [not _RATE_WORDS.search(name.lower()) for name in names])


def gripper_joints(
    names: Sequence[str],
    episodes: Sequence[np.ndarray],
    commands: Sequence[np.ndarray],
    motion: Motion,
    rate_hz: float,
) -> list[int]:
    """Every joint that grips, used or not. `commands` match `episodes` column for column, or are empty."""
    if named := [joint for joint, name in enumerate(names) if named_gripper(name)]:
        return named
    speeds, _ = _speeds(episodes, motion, rate_hz)
    if not len(speeds):
        return []
    travel, squares = np.maximum(speeds.sum(0), 1e-12), speeds**2
    brief = _duty(speeds) < _MAX_DUTY
    alone = (speeds * squares / squares.sum(1, keepdims=True)).sum(0) / travel  # its share of all motion
    pace = squares.sum(0) / travel
    quick = pace > 1.3 * np.median(pace[pace > 0])
    # Nearly all recordings list each arm's gripper straight after it.
    listed_last = np.zeros(len(names), bool)
    listed_last[[-1, len(names) // 2 - 1] if len(names) >= 10 and len(names) % 2 == 0 else [-1]] = True
    found = (brief & (alone > 0.85)) | (listed_last & (np.sum([brief, quick, alone > 0.4], axis=0) >= 2))
    if commands:
        found |= _stopped_short(episodes, commands, motion, rate_hz)
    found &= motion.ranges > 0
    for joint in range(3, len(names)):  # a hand's remaining fingers
        found[joint] |= found[joint - 3 : joint].all() and brief[joint]
    return np.flatnonzero(found).tolist()


def in_use(joints: Sequence[int], commands: Sequence[np.ndarray], motion: Motion) -> list[int]:
    """Leave out grippers that only drift: their small range would magnify it into strokes."""
    commanded = np.ptp(np.concatenate(commands), axis=0) > 0 if commands else np.zeros(0, bool)
    widest = max((motion.ranges[joint] for joint in joints), default=0.0)
    return [
        joint
        for joint in joints
        if motion.ranges[joint] > max(_IDLE_SHARE * widest, _DRIFT_SHARE * motion.levels[joint])
        and (not commanded.any() or commanded[joint])
    ]


def hands(
    joints: Sequence[int], names: Sequence[str], episodes: Sequence[np.ndarray], motion: Motion
) -> list[dict[int, float]]:
    """Gather gripper joints into hands: each joint, and the sign with which it follows the rest."""
    values = np.concatenate(episodes)
    found: list[dict[int, float]] = []
    for run in _runs(joints, names):
        groups: list[dict[int, float]] = []
        for joint in sorted(run, key=lambda joint: -motion.ranges[joint]):
            for group in groups:
                correlation = np.corrcoef(values[:, next(iter(group))], values[:, joint])[0, 1]
                if abs(correlation) > _SAME_HAND_CORRELATION:
                    group[joint] = float(np.sign(correlation))
                    break
            else:
                groups.append({joint: 1.0})
        # Beside fingers that close together, a lone joint is a thumb's swivel or the like.
        fingers = any(len(group) >= 3 for group in groups)
        found += [dict(sorted(group.items())) for group in groups if len(group) > 1 or not fingers]
    return sorted(found, key=min)


def limbs(names: Sequence[str], grippers: Sequence[int]) -> list[list[int]]:
    """All joints, limb by limb: by the side in their names, or else cut after each gripper."""
    sides = [_side(name) for name in names]
    if not any(sides):
        ends = [joint for joint in grippers if joint + 1 not in grippers]
        sides = [str(sum(end < joint for end in ends)) for joint in range(len(names))]
    return [[joint for joint, its in enumerate(sides) if its == side] for side in dict.fromkeys(sides)]


def _side(name: str) -> str:
    match = _SIDE_WORDS.search(name.lower())
    return match[0][0] if match else ""


def _runs(joints: Sequence[int], names: Sequence[str]) -> list[list[int]]:
    runs: list[list[int]] = []
    for joint in joints:
        if not runs or runs[-1][-1] != joint - 1 or _side(names[joint - 1]) != _side(names[joint]):
            runs.append([])
        runs[-1].append(joint)
    return runs


def _speeds(episodes: Sequence[np.ndarray], motion: Motion, rate_hz: float) -> tuple[np.ndarray, np.ndarray]:
    """Travel per window in shares of each range, less noise, and the frames at which those windows start.

    Pauses are left out.
    """
    window = to_steps(_SPEED_WINDOW_S, rate_hz)
    later = [episode[np.minimum(np.arange(len(episode)) + window, len(episode) - 1)] for episode in episodes]
    travel = np.abs(np.concatenate(later) - np.concatenate(episodes))
    speeds = np.where(travel > 5 * motion.sigmas, travel * motion.scales, 0.0)
    frames = np.flatnonzero(speeds.max(1) > _RESTING)
    return speeds[frames], frames


def _duty(speeds: np.ndarray) -> np.ndarray:
    """The share of the time that each joint moves, with no threshold on speed. 1 if it never does."""
    squares = len(speeds) * (speeds**2).sum(0)
    return np.divide(speeds.sum(0) ** 2, squares, out=np.ones_like(squares), where=squares > 0)


def _stopped_short(
    episodes: Sequence[np.ndarray], commands: Sequence[np.ndarray], motion: Motion, rate_hz: float
) -> np.ndarray:
    """Joints whose command switches between levels that an object keeps them from reaching."""
    values, targets = np.concatenate(episodes), np.concatenate(commands)
    speeds, frames = _speeds(episodes, motion, rate_hz)
    gaps = (targets - values)[frames] * motion.scales
    resting = speeds < _RESTING  # while others move: in a frozen recording, any joint may lag its command
    found = _duty(_speeds(commands, Motion.measure(commands), rate_hz)[0]) < _MAX_DUTY
    found &= (motion.ranges > 0) & resting.any(0)
    for joint in np.flatnonzero(found):
        low, high = np.quantile(gaps[resting[:, joint], joint], [0.05, 0.95])
        found[joint] = high - low > 0.2 and np.corrcoef(values[:, joint], targets[:, joint])[0, 1] > 0.5
    return found
