import numpy as np
import pytest

from kemo_ros.data.timing import summarise

STEPS_MS = [0, 100, 200, 300, 400]


@pytest.mark.parametrize(
    ("frames_ms", "dropped", "rate_hz"),
    [
        (STEPS_MS, 0, 10),
        ([90, 199, 280, 400, 490], 0, 10),  # jitter within a period
        ([0, 100, 300, 300, 400], 1, 7.5),  # one lost: the next stands in for it
        ([0, 350, 350, 350, 400], 3, 5),
        ([-150, -50, 50, 150, 250], 5, 10),  # steadily stale
        ([0, 100, 100, 100, 100], 3, 2.5),  # froze
    ],
)
def test_drops_and_rate_of_one_camera(frames_ms, dropped, rate_hz):
    summary = summarise(7, np.array([STEPS_MS, STEPS_MS, frames_ms]).T * 10**6, ["good", "tested"], 10)
    assert (summary.index, summary.frames, summary.dropped_frames) == (7, 5, dropped)
    assert [(it.dropped_frames, it.rate_hz) for it in summary.cameras.values()] == [
        (0, 10),
        (dropped, rate_hz),
    ]


def test_a_pause_of_every_stream_is_one_dropped_step():
    stamps_ns = np.array([[0, 100, 600, 700]] * 3).T * 10**6
    assert summarise(0, stamps_ns, ["a", "b"], 10).dropped_frames == 1


def test_a_single_step_has_no_rate():
    assert summarise(0, np.array([[5, 5]]), ["a"], 10).cameras["a"].rate_hz == 0
