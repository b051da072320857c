from fractions import Fraction

import numpy as np
import pytest
from fakes.demonstrations import ARM, NAMES, arm

from kemo_ros.data.dataset import Dataset
from kemo_ros.errors import KemoError
from kemo_ros.events.detector import find_events
from kemo_ros.events.paper import PaperDetector, fit_visual_threshold
from kemo_ros.events.settings import DetectorSettings

THREE_STOPS = arm([(0, 0), (1, 1), (3, 1), (4, 0), (6, 0), (7, 1), (10, 1)])


def offline_peaks(q, w, p):
    """The published equations, on the whole episode at once. Exact fractions, so that ties are ties."""
    moves = [Fraction(0)] + [Fraction(float(move)) for move in np.linalg.norm(np.diff(q, axis=0), axis=1)]
    saliency = [1 / (1 + float(sum(moves[max(t - w + 1, 0) : t + 1])) / w) for t in range(len(q))]
    started = np.maximum.accumulate(np.linalg.norm(q - q[0], axis=1) > 0.05)
    return [
        (c, c + p, saliency[c])
        for c in range(len(q) - p)
        if started[c] and max(c - p, 0) + np.argmax(saliency[max(c - p, 0) : c + p + 1]) == c
    ]


def assert_same_as_offline(joints, rate_hz, settings, w, p):
    events = find_events(PaperDetector(settings, rate_hz, ARM, None), joints)
    expected = offline_peaks(joints, w, p)
    assert expected
    assert [(event.step, event.confirmed_step) for event in events] == [peak[:2] for peak in expected]
    assert [event.saliency for event in events] == pytest.approx([peak[2] for peak in expected])


def test_streaming_equals_the_equations_on_a_real_recording(shared_data):
    dataset = Dataset(shared_data / "cr5-banana")
    for episode in dataset.episodes:
        assert_same_as_offline(dataset.joints(episode), 10, DetectorSettings(), w=10, p=7)


@pytest.mark.parametrize("seed", range(12))
def test_streaming_equals_the_equations_on_random_walks_with_standstills(seed):
    rng = np.random.default_rng(seed)
    w, p = rng.integers(1, 40, 2).tolist()
    moving = np.repeat(rng.random(20) < 0.6, 25)
    joints = np.cumsum(rng.normal(0, 0.05, (500, 6)) * moving[:, None], axis=0)
    assert_same_as_offline(joints, 30, DetectorSettings(window_s=w / 30, peak_s=p / 30), w, p)


def test_a_rejected_candidate_is_not_what_the_next_is_compared_with():
    angles = iter([0.0, 0.25, 0.5])  # each is 0.03 from the last, and the third 0.12 from the first

    def embed(_frame):
        angle = next(angles)
        return np.array([[1.0, 0.0], [np.cos(angle), np.sin(angle)]])

    events = find_events(PaperDetector(DetectorSettings(), 30, ARM, embed), THREE_STOPS)
    assert [event.accepted for event in events] == [True, False, True]
    assert events[2].visual_change == pytest.approx(1 - np.cos(0.5))


def test_the_refractory_time_counts_from_the_last_keyframe():
    events = find_events(PaperDetector(DetectorSettings(refractory_s=4), 30, ARM, None), THREE_STOPS)
    assert [event.accepted for event in events] == [True, False, True]


def test_grippers_are_not_motion():
    joints = np.c_[np.zeros((300, 6)), THREE_STOPS[:, 0]]
    assert find_events(PaperDetector(DetectorSettings(), 30, NAMES, None), joints) == []
    with pytest.raises(KemoError, match="every joint is named as a gripper"):
        PaperDetector(DetectorSettings(), 30, ["gripper"], None)


def test_the_threshold_is_a_tenth_of_the_usual_change():
    x, y = np.eye(2)[:, None]
    assert fit_visual_threshold(DetectorSettings(), [[x, y, y], [y, x]]).min_visual_change == pytest.approx(
        0.1
    )
    assert fit_visual_threshold(DetectorSettings(), [[x]]) == DetectorSettings()
