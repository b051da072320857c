import numpy as np
import pytest

from kemo_ros.memory.method import MemoryChoice


@pytest.mark.parametrize(("rate_hz", "reach"), [(30, 3), (10, 1), (50, 5)])
def test_kemo_weights_the_frames_near_keyframes(rate_hz, reach):
    keyframes = [1, 20, 23, 58]
    expected = [8 if min(abs(frame - step) for step in keyframes) <= reach else 1 for frame in range(60)]
    assert MemoryChoice(name="kemo").method().loss_weights(60, keyframes, rate_hz).tolist() == expected


def test_no_memory_keeps_encodes_and_weights_nothing():
    method = MemoryChoice(name="none").method()
    writer = method.writer(lambda _: pytest.fail("encoded a frame"), cameras=3, width=8)
    writer.add(0, "frame", np.zeros(1))
    assert (writer.recall.keyframe_ids, writer.recall.arrays) == ((), {})
    assert method.loss_weights(4, [2], 30).tolist() == [1, 1, 1, 1]


def test_spelling_out_writes_the_defaults_down():
    settings = MemoryChoice(name="kemo", settings={"slots": "16"}).spelled_out().settings
    assert (settings["slots"], settings["grid"], settings["gate_bias"]) == (16, 4, -3)
