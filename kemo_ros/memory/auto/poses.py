"""Where the arms were at the demonstrations' events."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from kemo_ros.events.motion import Motion
from kemo_ros.settings import Settings

_MAX_LANDMARKS = 256
_FINEST = 0.1  # distances are in shares of each joint's range
_MIN_EPISODES = 10  # fewer say too little about where events can happen
_MARGIN = 1.25


class Poses(Settings):
    centre: tuple[float, ...]
    scales: tuple[NonNegativeFloat, ...]  # per joint: 1 / its range, or 0 if it never moved
    landmarks: tuple[tuple[float, ...], ...] = Field(default=(), max_length=_MAX_LANDMARKS)  # scaled
    reach: PositiveFloat = 1.0  # an event belongs to the work if it is this near a landmark

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if any(len(row) != len(self.centre) for row in (self.scales, *self.landmarks)):
            raise ValueError(f"its lists do not all describe the same {len(self.centre)} joints")
        return self

    @classmethod
    def fit(cls, joints: Sequence[np.ndarray], keyframe_steps: Sequence[Sequence[int]]) -> Self:
        centre = np.mean([episode.mean(0, np.float64) for episode in joints], axis=0)
        bare = cls(centre=centre.tolist(), scales=Motion.measure(joints).scales.tolist())
        events = [
            bare.scaled(episode[list(steps)])
            for episode, steps in zip(joints, keyframe_steps, strict=True)
            if len(steps)
        ]
        if len(events) < _MIN_EPISODES:
            return bare
        # Landmarks come from half of the episodes, so that the others show how far a new run strays.
        landmarks = _spread_over(np.concatenate(events[::2])).round(2)
        farthest = max(float(distances(poses, landmarks).min(1).max()) for poses in events)
        reach = _MARGIN * max(farthest, _FINEST)
        return cls(centre=bare.centre, scales=bare.scales, landmarks=landmarks.tolist(), reach=reach)

    def scaled(self, joints: np.ndarray) -> np.ndarray:
        return (joints - self.centre) * self.scales


def distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Euclidean, (rows, others)."""
    squares = np.square(rows).sum(1)[:, None] + np.square(others).sum(1) - 2 * rows @ others.T
    return np.sqrt(np.maximum(squares, 0))


def _spread_over(poses: np.ndarray) -> np.ndarray:
    """Each landmark is the pose farthest from those before it."""
    chosen, gaps = [], np.full(len(poses), np.inf)
    while len(chosen) < _MAX_LANDMARKS and gaps.max() > _FINEST:
        chosen.append(poses[gaps.argmax()])
        gaps = np.minimum(gaps, np.linalg.norm(poses - chosen[-1], axis=1))
    return np.array(chosen)
