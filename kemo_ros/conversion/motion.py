"""Joints that do not move as a demonstration's should."""

from collections.abc import Iterator, Sequence

import numpy as np

from kemo_ros.conversion.problems import Problem
from kemo_ros.robot import is_gripper

_NEAR_CONSTANT_SHARE = 0.005  # of the widest joint's travel
_USUAL_SHARE = 0.8  # of episodes
_STALL_S = 1.0
_COMMANDED_SHARE = 0.1  # of the joint's travel


def travel_problems(key: str, names: Sequence[str], travel: dict[int, np.ndarray]) -> Iterator[Problem]:
    """`travel` holds, by episode, the range of each value of the column `key`."""
    labels, moving = np.array(names), np.array([it for it in travel.values() if it.any()])
    usual = (moving > 0).mean(axis=0) >= _USUAL_SHARE if len(moving) else False
    for episode, own in travel.items():
        if not own.any():
            yield Problem(episode, "frozen", f"'{key}' is frozen: no value ever changes")
        elif (frozen := usual & (own == 0)).any():
            text = f"'{key}' is frozen here, but moves in most episodes: {', '.join(labels[frozen])}"
            yield Problem(episode, "frozen", text)
    if not len(moving):
        return
    widest = moving.max(axis=0)
    # A gripper has units of its own, so its travel says nothing about the arm's.
    arm = np.array([not is_gripper(name) for name in names])
    slight = arm & (widest > 0) & (widest < _NEAR_CONSTANT_SHARE * widest[arm].max(initial=0))
    for word, found in (("constant", widest == 0), ("nearly constant", slight)):
        if found.any():
            text = f"'{key}' is {word} in every episode for {', '.join(labels[found])}"
            yield Problem(None, "near-constant", f"{text}; dividing by its spread would magnify noise")


def stalls(episode: int, joints: np.ndarray, actions: np.ndarray, rate_hz: float) -> Iterator[Problem]:
    """Stretches in which the readings repeat exactly while several joints are told to move."""
    starts = np.flatnonzero(np.concatenate([[True], np.diff(joints, axis=0).any(axis=1), [True]]))
    lengths, needed = np.diff(starts), _COMMANDED_SHARE * np.ptp(actions, axis=0)
    for run in np.flatnonzero((lengths >= _STALL_S * rate_hz) & (lengths < len(joints))):
        first, end = starts[run : run + 2]
        if np.count_nonzero(np.ptp(actions[first:end], axis=0) > needed) > joints.shape[1] // 2:
            text = f"the joints are frozen from frame {first} to {end - 1} while the action moves"
            yield Problem(episode, "frozen", text)
