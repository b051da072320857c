"""How far each joint moves in the demonstrations, and how noisy it is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

# A third difference cancels smooth motion. This is its median size for white noise of deviation 1.
_MEDIAN_THIRD_DIFFERENCE = 0.6745 * math.sqrt(20)
_MIN_RANGE_SIGMAS = 12  # noise alone spans 6 to 9
_ROUNDING = 1e-6  # float32's, with a margin
_MAX_REPEATS = 8


@dataclass(frozen=True)
class Motion:
    """Per column, in the recording's own units."""

    ranges: np.ndarray  # within an episode; 0 for a column that only shows noise
    sigmas: np.ndarray
    levels: np.ndarray  # the size of a typical reading

    @classmethod
    def measure(cls, episodes: Sequence[np.ndarray]) -> Self:
        episodes = [_without_pauses(episode) for episode in episodes]
        jerks = np.abs(np.concatenate([np.diff(episode, 3, axis=0) for episode in episodes]))
        sigmas = np.median(jerks, axis=0) / _MEDIAN_THIRD_DIFFERENCE if len(jerks) else jerks.sum(0)
        # Nearly the widest: a joint may rest in most episodes, and one may hold a glitch.
        ranges = np.quantile([np.ptp(episode, axis=0) for episode in episodes], 0.95, axis=0)
        levels = np.abs([episode.mean(0) for episode in episodes]).mean(0)
        # An encoder that flickers between two counts has no median noise, but its steps outweigh its spread.
        steps = sum((np.diff(episode, axis=0) ** 2).sum(0) for episode in episodes)
        flickers = steps > sum(episode.var(0) * len(episode) for episode in episodes)
        moves = ~flickers & (ranges > np.maximum(_MIN_RANGE_SIGMAS * sigmas, _ROUNDING * levels))
        return cls(np.where(moves, ranges, 0.0), sigmas, levels)

    @property
    def scales(self) -> np.ndarray:
        return np.divide(1, self.ranges, out=np.zeros_like(self.ranges), where=self.ranges > 0)


def _without_pauses(episode: np.ndarray) -> np.ndarray:
    """A long run of equal rows would hide the noise."""
    frames = np.arange(len(episode))
    changed = np.diff(episode, axis=0, prepend=np.nan).any(1)
    return episode[frames - np.maximum.accumulate(frames * changed) <= _MAX_REPEATS]
