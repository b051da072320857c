import numpy as np
import pytest
import torch

from kemo_ros.memory.bank import pool_tokens
from kemo_ros.memory.kemo.method import NewestKeyframes


@pytest.mark.parametrize(("side", "grid"), [(16, 4), (6, 4), (6, 1), (7, 3), (2, 4)])
def test_pooling_is_torchs_adaptive_average(side, grid):
    maps = torch.randn(3, 5, side, side, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.functional.adaptive_avg_pool2d(maps, grid).flatten(2).mT
    np.testing.assert_allclose(pool_tokens(maps.flatten(2).mT.numpy(), grid), expected, atol=1e-6)


def filled(ids, encoded=None):
    """Three slots. Keyframe n encodes to n in the first camera and to -n in the second."""

    def encode(frame):
        if encoded is not None:
            encoded.append(frame)
        return np.ones((2, 16, 5)) * np.array([frame, -frame])[:, None, None]

    bank = NewestKeyframes(encode, slots=3, grid=2, cameras=2, width=5)
    for keyframe in ids:
        bank.add(keyframe, keyframe, np.zeros(1))
    return bank


@pytest.mark.parametrize(
    ("added", "kept", "slots", "mask"),
    [
        ([], (), [0, 0, 0], [0, 0, 0]),
        ([4], (4,), [4, 4, 4], [1, 0, 0]),
        ([4, 9], (4, 9), [4, 9, 9], [1, 1, 0]),
        ([4, 9, 11, 20, 31], (11, 20, 31), [11, 20, 31], [1, 1, 1]),
    ],
)
def test_slots_hold_the_newest_in_order_then_masked_repeats(added, kept, slots, mask):
    recall = filled(added).recall
    assert recall.keyframe_ids == kept
    assert recall.arrays["mask"].tolist() == mask
    expected = (
        np.ones((2, 3, 4, 5), np.float32) * np.outer([1, -1], slots).astype(np.float32)[..., None, None]
    )
    np.testing.assert_array_equal(recall.arrays["bank"], expected, strict=True)


def test_each_keyframe_is_encoded_once_even_if_delivered_again():
    encoded = []
    assert filled([1, 2, 2, 1, 3, 4, 1], encoded).recall.keyframe_ids == (2, 3, 4)
    assert encoded == [1, 2, 3, 4]


def test_a_recall_already_handed_out_does_not_change():
    bank = filled([1])
    before = bank.recall
    bank.add(2, 2, np.zeros(1))
    np.testing.assert_equal(before.arrays, filled([1]).recall.arrays)
