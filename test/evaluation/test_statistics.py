import numpy as np
import pytest

from kemo_ros.evaluation.statistics import bootstrap, mcnemar, wilson


# Newcombe, Statistics in Medicine 17 (1998), 857-872: the score method's four examples.
@pytest.mark.parametrize(
    ("successes", "runs", "interval"),
    [
        (81, 263, (0.2553, 0.3662)),
        (15, 148, (0.0624, 0.1605)),
        (0, 20, (0, 0.1611)),
        (1, 29, (0.0061, 0.1718)),
    ],
)
def test_wilson_gives_the_published_intervals(successes, runs, interval):
    assert wilson(successes, runs) == pytest.approx((successes / runs, *interval), abs=5e-5)


def test_equal_scores_still_leave_doubt():
    assert bootstrap([[1.0] * 12]) == pytest.approx((1, 0.025 ** (1 / 12), 1), abs=0.01)
    value, low, high = bootstrap([[0.0] * 12], worst=-1)
    assert (value, low, high) == pytest.approx((0, -0.265, 0.265), abs=0.01)


def test_each_group_counts_equally_whatever_its_size():
    assert bootstrap([[1.0] * 90, [0.0] * 10]).value == 0.5


def test_bootstrap_intervals_cover_the_truth_without_being_loose():
    rng, chances = np.random.default_rng(0), np.array([0.15, 0.05, 0.1, 0.7])
    truth = chances @ np.linspace(0, 1, 4)
    intervals = np.array([bootstrap(rng.choice(4, (2, 25), p=chances) / 3)[1:] for _ in range(100)])
    assert ((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])).mean() >= 0.93
    normal_width = 2 * 1.96 * np.sqrt(chances @ (np.linspace(0, 1, 4) - truth) ** 2 / 50)
    assert np.diff(intervals).mean() < 1.2 * normal_width


@pytest.mark.parametrize(
    ("wins", "losses", "p_value"), [(0, 0, 1), (5, 5, 1), (6, 0, 2 / 64), (1, 9, 22 / 1024), (5000, 0, 0)]
)
def test_mcnemar_is_a_fair_coins_two_tails(wins, losses, p_value):
    assert mcnemar(wins, losses) == pytest.approx(p_value)
