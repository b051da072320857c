import numpy as np
import pytest
import torch

from kemo_ros.events.detector import Event
from kemo_ros.memory.auto.method import Auto
from kemo_ros.memory.auto.poses import Poses
from kemo_ros.memory.auto.reader import JournalReader
from kemo_ros.memory.method import Demonstration

METHOD = Auto(slots=5, poses=Poses(centre=(0, 0, 0), scales=(1, 1, 1)))


@pytest.fixture
def reader():
    torch.manual_seed(0)
    reader = JournalReader(METHOD, width=8, cameras=2).requires_grad_(False).eval()
    for parameter in reader.parameters():
        parameter.add_(0.1 * torch.randn_like(parameter))
    return reader


def inputs(*counts):
    counts = torch.tensor(counts, dtype=torch.float32)
    memory = {"bank": torch.randn(len(counts), 2, 5, 4, 8), "poses": torch.randn(len(counts), 5, 3)}
    return torch.randn(len(counts), 2, 9, 8), memory | {"counts": counts, "mask": counts.sign()}


def test_training_begins_at_the_policy_without_memory():
    tokens, memory = inputs([1, 1, 0, 0, 0])
    assert torch.equal(JournalReader(METHOD, 8, 2)(tokens, memory), tokens)


def test_empty_slots_are_never_read(reader):
    tokens, memory = inputs([0, 0, 0, 0, 0], [1, 2, 0, 0, 0])
    fused = reader(tokens, memory)
    assert torch.equal(fused[0], tokens[0])
    assert not torch.allclose(fused[1], tokens[1])
    memory["bank"][:, :, 2:] += 5
    memory["poses"][:, 2:] += 5
    torch.testing.assert_close(reader(tokens, memory), fused)
    attention = reader.explain(tokens, memory)["attention"]
    torch.testing.assert_close(attention[:, :2].sum(1), torch.tensor([0.0, 1.0]))


def test_training_skips_empty_slots_to_the_same_result(reader):
    tokens, memory = inputs([0, 0, 0, 0, 0], [1, 3, 1, 0, 0], [1, 1, 1, 1, 1])
    torch.testing.assert_close(reader(tokens, memory), reader.train()(tokens, memory))


def test_order_and_counts_both_matter(reader):
    tokens, memory = inputs([1, 1, 1, 1, 1])
    backwards = {"bank": memory["bank"].flip(2), "poses": memory["poses"].flip(1)}
    for change in (backwards, {"counts": torch.tensor([[1.0, 3, 1, 1, 1]])}):
        assert not torch.allclose(reader(tokens, memory), reader(tokens, memory | change), atol=1e-3)


def test_its_targets_are_the_poses_of_the_next_keyframes_of_the_work():
    joints, imitated = np.arange(10.0)[:, None], ~np.isin(np.arange(10), [2, 4, 5, 6])
    # The first event falls in a shove, and the second in an interruption.
    events = [Event(step, step + 1, 1.0, 0.0, True, "", step) for step in (2, 5, 7)]
    method = Auto(foresight=2, poses={"centre": [0], "scales": [0.5]})
    coming = method.targets(Demonstration(2, ["turn"], joints, events, imitated, np.arange(10)))["coming"]
    assert (2 * coming[..., 0]).tolist() == [[2, 7]] * 2 + [[7, 9]] * 5 + [[9, 9]] * 3
