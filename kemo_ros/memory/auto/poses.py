"""Where the arms were at the demonstrations' events."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from kemo_ros.events.motion import Motion
from kemo_ros.robot import is_gripper
from kemo_ros.settings import Settings

_MAX_LANDMARKS = 256
_FINEST = 0.1  # distances are in shares of each joint's range
_MIN_EPISODES = 10  # fewer say too little about where events can happen
_MIN_SHARE_OF_WIDEST = 0.25
_MARGIN = 1.5


class Poses(Settings):
    centre: tuple[float, ...]
    scales: tuple[NonNegativeFloat, ...]  # per joint: 1 / its range
    landmarks: tuple[tuple[float, ...], ...] = Field(default=(), max_length=_MAX_LANDMARKS)  # scaled
    reach: PositiveFloat = 1.0  # an event belongs to the work if it is this near a landmark

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if any(len(row) != len(self.centre) for row in (self.scales, *self.landmarks)):
            raise ValueError(f"its lists do not all describe the same {len(self.centre)} joints")
        return self

    @classmethod
    def fit(
        cls, joint_names: Sequence[str], joints: Sequence[np.ndarray], keyframe_steps: Sequence[Sequence[int]]
    ) -> Self:
        centre = np.mean([episode.mean(0, np.float64) for episode in joints], axis=0)
        ranges, arm = Motion.measure(joints).ranges, ~np.array(list(map(is_gripper, joint_names)))
        # A joint that only trembles would otherwise outweigh the rest. Grippers have units of their own.
        ranges = np.maximum(ranges, _MIN_SHARE_OF_WIDEST * ranges[arm].max(initial=0) * arm)
        scales = np.divide(1, ranges, out=np.zeros_like(ranges), where=ranges > 0)
        bare = cls(centre=centre.tolist(), scales=scales.tolist())
        events = [
            bare.scaled(episode[list(steps)])
            for episode, steps in zip(joints, keyframe_steps, strict=True)
            if len(steps)
        ]
        if len(events) < _MIN_EPISODES:
            return bare
        # Half of the episodes show how far a new run strays from the other half. A few fumbles stray far.
        strays = distances(np.concatenate(events[1::2]), _spread_over(np.concatenate(events[::2]))).min(1)
        landmarks = _spread_over(np.concatenate(events)).round(2)
        covered = distances(np.concatenate(events), landmarks).min(1).max()
        reach = _MARGIN * float(max(np.quantile(strays, 0.95), covered, _FINEST))
        return cls(centre=bare.centre, scales=bare.scales, landmarks=landmarks.tolist(), reach=reach)

    def scaled(self, joints: np.ndarray) -> np.ndarray:
        return (joints - self.centre) * self.scales


def distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Euclidean, (rows, others)."""
    squares = np.square(rows).sum(1)[:, None] + np.square(others).sum(1) - 2 * rows @ others.T
    return np.sqrt(np.maximum(squares, 0))


def _spread_over(poses: np.ndarray) -> np.ndarray:
    """Each landmark is the pose farthest from those before it."""
    chosen: list[np.ndarray] = []
    gaps = np.full(len(poses), np.inf)
    while len(chosen) < _MAX_LANDMARKS and gaps.max() > _FINEST:
        chosen.append(poses[gaps.argmax()])
        gaps = np.minimum(gaps, np.linalg.norm(poses - chosen[-1], axis=1))
    return np.array(chosen)
