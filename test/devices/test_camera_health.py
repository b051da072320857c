from collections import Counter

import numpy as np
import pytest

from kemo_ros.devices.camera_health import CameraHealth
from kemo_ros.devices.interfaces import Capture


def picture(seed):
    return np.random.default_rng(seed).integers(0, 256, (32, 32, 3), np.uint8)


def watch(times_s, image=picture, counters=None):
    health = CameraHealth(30, 0.0, Counter() if counters is None else counters)
    admitted = [health.admit(Capture(round(at_s * 1e9), image(n)), at_s) for n, at_s in enumerate(times_s)]
    return health, admitted


@pytest.mark.parametrize(
    ("rate_hz", "until_s", "now_s", "problem"),
    [
        (30, 0, 1, "not yet measured"),
        (30, 1, 1, "not yet measured"),
        (30, 0, 4, "stale: no frame for 4.0 s"),
        (30, 3, 3, ""),
        (29.97, 3, 3.2, ""),
        (30, 3, 4, "stale: no frame for 1.0 s"),
        (15, 3, 3, "slow: 15.0 Hz of 30"),
        (0.4, 6, 7, "slow: 0.4 Hz of 30"),
        (0.4, 6, 9, "stale: no frame for 4.0 s"),
    ],
)
def test_the_problem_is_named(rate_hz, until_s, now_s, problem):
    assert watch(np.arange(0, until_s, 1 / rate_hz))[0].problem(now_s) == problem


def test_a_late_frame_is_counted_and_the_camera_recovers():
    counters = Counter()
    health, admitted = watch([*np.arange(0, 3, 1 / 30), *np.arange(3.2, 6, 1 / 30)], counters=counters)
    assert all(admitted)
    assert (health.problem(6), counters) == ("", {"gaps": 1})
    assert health.rate_hz(6) == pytest.approx(30)
    assert health.rate_hz(9) == 0


def test_a_repeated_picture_is_withheld_and_named():
    health, admitted = watch(np.arange(0, 4, 1 / 30), lambda n: picture(min(n, 90)))
    assert sum(admitted) == 91
    assert health.problem(4) == "frozen: the same picture for 1.0 s"


def test_a_camera_that_pads_its_rate_with_repeats_is_slow():
    assert watch(np.arange(0, 4, 1 / 30), lambda n: picture(n // 2))[0].problem(4) == "slow: 15.0 Hz of 30"


def test_one_changed_pixel_or_a_covered_lens_is_not_frozen():
    def nearly_still(n):
        image = picture(0)
        image[5, 5] = n
        return image

    for image in (nearly_still, lambda n: np.zeros((32, 32, 3), np.uint8)):
        assert watch(np.arange(0, 4, 1 / 30), image)[0].problem(4) == ""


def test_setting_the_wall_clock_back_restarts_the_measurement():
    health, _ = watch(np.arange(0, 3, 1 / 30))
    for n in range(90):
        health.admit(Capture(round((n / 30 - 3600) * 1e9), picture(n)), 3 + n / 30)
    assert (health.problem(6), round(health.rate_hz(6))) == ("", 30)
