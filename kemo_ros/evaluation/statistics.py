"""Estimates with 95% intervals, and a test for paired runs."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

_TAIL = 0.025
_DRAWS = 20_000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def wilson(successes: int, runs: int) -> Estimate:
    z_squared, rate = NormalDist().inv_cdf(_TAIL) ** 2, successes / runs
    centre = (successes + z_squared / 2) / (runs + z_squared)
    reach = math.sqrt(z_squared * (runs * rate * (1 - rate) + z_squared / 4)) / (runs + z_squared)
    return Estimate(rate, centre - reach if successes else 0.0, centre + reach if successes < runs else 1.0)


def bootstrap(groups: Sequence[Sequence[float]], worst: float = 0.0, best: float = 1.0) -> Estimate:
    """The mean of the groups' means, by a Bayesian bootstrap within each.

    One run's weight goes to `worst` for the lower limit and to `best` for the upper. Without it, twelve
    equal scores would give an interval of no width; with it, scores of 0 and 1 give Clopper and Pearson's.
    """
    rng, means = np.random.default_rng(0), np.zeros((2, _DRAWS))
    for group in groups:
        scores, counts = np.unique(group, return_counts=True)
        weights = rng.gamma([*counts, 1 / len(groups)], size=(_DRAWS, len(counts) + 1))
        means += np.array([[*scores, worst], [*scores, best]]) @ weights.T / weights.sum(1) / len(groups)
    value = float(np.mean([np.mean(group) for group in groups]))
    low, high = float(np.quantile(means[0], _TAIL)), float(np.quantile(means[1], 1 - _TAIL))
    return Estimate(value, max(min(low, value), worst), min(max(high, value), best))


def mcnemar(wins: int, losses: int) -> float:
    """The exact two-sided p-value, from the pairs in which only one of the two succeeded."""
    pairs, ways, tail = wins + losses, 1, 0
    for fewer in range(min(wins, losses) + 1):
        tail, ways = tail + ways, ways * (pairs - fewer) // (fewer + 1)
    return min(1.0, 2 * tail / 2**pairs)
