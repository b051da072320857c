import functools
import operator

import numpy as np
import pytest

from kemo_ros.data.statistics import Distribution

PERCENTS = (1, 10, 50, 90, 99)
RANDOM = np.random.default_rng(0)
# Each is 500 episodes of 200 steps.
COLUMNS = {
    "normal": RANDOM.normal(1, 0.3, (500, 200)),
    "drifting": RANDOM.normal(0, 0.01, (500, 200)) + np.linspace(-3, 3, 500)[:, None],
    "two poses": RANDOM.normal(0, 0.001, (500, 200)) + (RANDOM.random((500, 1)) < 0.3),
    "nearly still": RANDOM.normal(2, 1e-5, (500, 200)),
    "capture times": 1_800_000_000 * 10**9 + np.arange(100_000).reshape(500, 200) * 33_333_333,
}


def merged(episodes):
    return functools.reduce(operator.add, map(Distribution.of, episodes))


@pytest.mark.parametrize("name", COLUMNS)
def test_500_episodes_match_numpy_in_bounded_memory(name):
    values = COLUMNS[name].astype(np.float64)
    distribution = merged(COLUMNS[name])
    figures = Distribution.unpack(distribution.pack()).figures()
    exact = [values.min(), values.max(), values.mean(), values.std()]
    np.testing.assert_allclose([figures[key] for key in ("min", "max", "mean", "std")], exact, rtol=1e-7)
    quantiles = [figures[f"q{percent:02}"] for percent in PERCENTS]
    np.testing.assert_allclose(quantiles, np.percentile(values, PERCENTS), rtol=0, atol=np.ptp(values) / 1000)
    assert len(distribution.edges) <= 2048


def test_an_outlier_does_not_blur_the_quantiles():
    values = COLUMNS["normal"][:50].copy()
    values[7, 7] = 1e9
    assert merged(values).figures()["q99"] == pytest.approx(np.percentile(values, 99), abs=0.002)


def test_a_constant_is_exact():
    figures = merged(np.full((3, 4), 0.7)).figures()
    assert figures.pop("std") == 0
    assert set(figures.values()) == {0.7}
