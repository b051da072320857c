import pytest
import torch

from kemo_ros.errors import KemoError
from kemo_ros.memory.kemo.method import Kemo
from kemo_ros.memory.kemo.reader import GatedFusion

WIDTH = 16


@pytest.fixture
def fusion():
    torch.manual_seed(0)
    fusion = GatedFusion(Kemo(slots=3), WIDTH, 2).requires_grad_(False)
    for parameter in fusion.parameters():
        parameter.add_(0.2 * torch.randn_like(parameter))
    return fusion


def inputs(*masks):
    batch = len(masks)
    memory = {"bank": torch.randn(batch, 2, 3, 4, WIDTH), "mask": torch.tensor(masks, dtype=torch.float32)}
    return torch.randn(batch, 2, 5, WIDTH), memory


def test_fusion_is_multihead_attention_through_a_gate(fusion):
    tokens, memory = inputs([1, 0, 0], [1, 1, 0], [1, 1, 1])
    attention = torch.nn.MultiheadAttention(WIDTH, 4, batch_first=True).requires_grad_(False)
    attention.in_proj_weight.copy_(torch.cat([fusion.query.weight, fusion.key.weight, fusion.value.weight]))
    attention.in_proj_bias.copy_(torch.cat([fusion.query.bias, fusion.key.bias, fusion.value.bias]))
    attention.out_proj.load_state_dict(fusion.out.state_dict())
    fused, padding, per_slot, gates = (
        fusion(tokens, memory),
        memory["mask"].repeat_interleave(4, 1) == 0,
        [],
        [],
    )
    for camera in range(2):
        own = tokens[:, camera]
        bank = fusion.bank_norm(memory["bank"][:, camera] + fusion.slot_embedding).flatten(1, 2)
        read, weights = attention(fusion.token_norm(own), bank, bank, key_padding_mask=padding)
        gate = torch.sigmoid(fusion.gate(torch.cat([own, read], -1)))
        torch.testing.assert_close(fused[:, camera], own + gate * read)
        per_slot.append(weights.mean(1).reshape(3, 3, 4).sum(-1))
        gates.append(gate.mean((1, 2)))
    expected = {"attention": sum(per_slot) / 2, "gate": sum(gates) / 2}
    torch.testing.assert_close(fusion.explain(tokens, memory), expected)


def test_an_empty_bank_changes_nothing(fusion):
    tokens, memory = inputs([0, 0, 0])
    assert torch.equal(fusion(tokens, memory), tokens)
    assert not fusion.explain(tokens, memory)["attention"].any()


def test_a_closed_gate_changes_nothing(fusion):
    tokens, memory = inputs([1, 1, 1])
    assert not torch.allclose(fusion(tokens, memory), tokens)
    fusion.gate.bias.fill_(-200)
    assert torch.equal(fusion(tokens, memory), tokens)


def test_the_gate_starts_nearly_closed():
    gate = GatedFusion(Kemo(slots=3), WIDTH, 2).eval().explain(*inputs([1, 1, 0]))["gate"]
    assert gate.item() == pytest.approx(0.0474, abs=1e-4)


def test_the_order_of_keyframes_matters(fusion):
    tokens, memory = inputs([1, 1, 1])
    backwards = memory | {"bank": memory["bank"].flip(2)}
    assert not torch.allclose(fusion(tokens, memory), fusion(tokens, backwards), atol=1e-3)


def test_heads_must_divide_the_width():
    with pytest.raises(KemoError, match="5 attention heads"):
        GatedFusion(Kemo(heads=5), WIDTH, 2)


def test_training_takes_a_faster_path_to_the_same_tokens(fusion):
    tokens, memory = inputs([0, 0, 0], [1, 1, 0])
    expected = fusion(tokens, memory)
    torch.testing.assert_close(fusion.requires_grad_().train()(tokens, memory), expected)


def test_without_the_gate_everything_read_is_added(fusion):
    tokens, memory = inputs([1, 1, 0])
    plain = GatedFusion(Kemo(slots=3, gated=False), WIDTH, 2).requires_grad_(False)
    plain.load_state_dict({name: fusion.state_dict()[name] for name in plain.state_dict()})
    fusion.gate.bias.fill_(200)
    torch.testing.assert_close(plain(tokens, memory), fusion(tokens, memory))
