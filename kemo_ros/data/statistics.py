"""Statistics that take in one episode after another at a constant cost."""

from dataclasses import dataclass
from typing import Any

import numpy as np

_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_MAX_BINS = 2048
_FINEST_BIN = 2.0**-30


@dataclass(frozen=True)
class Distribution:
    """One column's exact moments and extremes, and a histogram for its quantiles.

    Bins are a power of two wide and start at zero, so histograms merge without error and in any order.
    Only occupied bins count towards the limit, so an outlier does not blur the rest.
    """

    low: float
    high: float
    mean: float
    variance: float
    bin_width: float
    edges: np.ndarray  # each occupied bin's lower edge, rising
    counts: np.ndarray

    @staticmethod
    def of(values: np.ndarray) -> "Distribution":
        values = values.astype(np.float64)
        bins = _binned(*np.unique(values, return_counts=True), _FINEST_BIN)
        return Distribution(values.min(), values.max(), values.mean(), values.var(), *bins)

    def __add__(self, other: "Distribution") -> "Distribution":
        share = other.counts.sum() / (self.counts.sum() + other.counts.sum())
        shift = other.mean - self.mean
        variance = (1 - share) * self.variance + share * other.variance + share * (1 - share) * shift**2
        edges, counts = np.concatenate([self.edges, other.edges]), np.concatenate([self.counts, other.counts])
        order = np.argsort(edges, kind="stable")
        bins = _binned(edges[order], counts[order], max(self.bin_width, other.bin_width))
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Distribution(low, high, self.mean + share * shift, variance, *bins)

    def figures(self) -> dict[str, float]:
        """Quantiles are NumPy's default kind, and low by less than one bin."""
        ends = np.cumsum(self.counts)
        ranks = np.array(list(_QUANTILES.values())) * (ends[-1] - 1)
        below, above = self.edges[np.searchsorted(ends, [np.floor(ranks), np.ceil(ranks)], side="right")]
        quantiles = np.maximum(below + ranks % 1 * (above - below), self.low)
        exact = {"min": self.low, "max": self.high, "mean": self.mean, "std": self.variance**0.5}
        return exact | dict(zip(_QUANTILES, quantiles, strict=True))

    def pack(self) -> np.ndarray:
        """As an array whose length is the same for every distribution."""
        head = [self.low, self.high, self.mean, self.variance, self.bin_width]
        padding = np.zeros(_MAX_BINS - len(self.edges))
        return np.concatenate([head, self.edges, padding, self.counts, padding])

    @staticmethod
    def unpack(packed: np.ndarray) -> "Distribution":
        low, high, mean, variance, bin_width = packed[:5]
        edges, counts = packed[5:].reshape(2, _MAX_BINS)
        return Distribution(low, high, mean, variance, bin_width, edges[counts > 0], counts[counts > 0])


# By feature: a distribution for each of its values, or for each colour of a video.
Distributions = dict[str, list[Distribution]]


def lerobot_stats(
    distributions: Distributions, frames: int, video_keys: list[str]
) -> dict[str, dict[str, Any]]:
    """In the shape of stats.json, where colours run from 0 to 1."""
    stats: dict[str, dict[str, Any]] = {}
    for key, columns in distributions.items():
        figures = [column.figures() for column in columns]
        stats[key] = {"count": [frames]}
        for name in figures[0]:
            values = np.array([column[name] for column in figures])
            stats[key][name] = (values.reshape(-1, 1, 1) / 255 if key in video_keys else values).tolist()
    return stats


def _binned(values: np.ndarray, counts: np.ndarray, width: float) -> tuple[float, np.ndarray, np.ndarray]:
    """The finest histogram of sorted values, with bins no narrower than `width`, that is within the limit."""
    while True:
        bins = np.floor(values / width)
        opens = np.concatenate([[True], bins[1:] != bins[:-1]])
        if np.count_nonzero(opens) <= _MAX_BINS:
            return width, bins[opens] * width, np.add.reduceat(counts, np.flatnonzero(opens))
        width *= 2
