import numpy as np
import pytest

from kemo_ros.memory.method import MemoryChoice


def kept_after(name, steps, rate_hz=30, **settings):
    """The steps remembered, and how many frames were encoded. A frame's tokens are its step."""
    method, encoded = MemoryChoice(name=name, settings={"grid": 1, **settings}).method(), []
    writer = method.writer(lambda step: encoded.append(step) or np.full((2, 4, 3), step), 2, 3)
    for step in range(steps):
        writer.add(step, step, np.zeros(1))  # events mean nothing to these
        for _ in range(2 * method.wants_step(step, rate_hz)):
            writer.observe(step, step, np.zeros(1))
    ids, arrays = writer.recall.keyframe_ids, writer.recall.arrays
    assert arrays["bank"][0, arrays["mask"] > 0, 0, 0].tolist() == list(ids)
    return ids, len(encoded)


@pytest.mark.parametrize(("rate_hz", "ids"), [(30, (60, 75, 90)), (10, (85, 90, 95))])
def test_recent_keeps_the_newest_half_seconds(rate_hz, ids):
    assert kept_after("recent", 100, rate_hz, slots=3)[0] == ids


@pytest.mark.parametrize("slots", [2, 3, 8, 9])
@pytest.mark.parametrize("steps", [1, 100, 121, 1000, 20_000])
def test_uniform_spans_the_episode_evenly(slots, steps):
    ids, encoded = kept_after("uniform", steps, slots=slots)
    interval = next(15 * 2**doublings for doublings in range(20) if 15 * 2**doublings * slots >= steps)
    assert ids == tuple(range(0, steps, interval))
    assert encoded <= slots * np.log2(2 * interval / 15)


@pytest.mark.parametrize("name", ["none", "uniform", "recent"])
def test_baselines_are_unweighted_unless_asked(name):
    weights = (
        MemoryChoice(name=name, settings=settings).method().loss_weights(9, [1], 30).tolist()
        for settings in ({}, {"keyframe_weight": 8})
    )
    assert list(weights) == [[1] * 9, [8] * 5 + [1] * 4]
