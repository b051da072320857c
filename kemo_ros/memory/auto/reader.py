"""Reads the journal by content, so that a missed or an extra entry shifts nothing."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from kemo_ros.memory.auto.method import Auto
from kemo_ros.memory.reader import Reader

_WIDTH, _HEADS = 128, 8
_ORDER_SCALES = (0.5, 2.0, 8.0)  # in entries, from either end
_POSE_GAIN = 4.0  # poses span about 1; this brings them to the scale of the other inputs
_MASKED = -1e4  # finite, so that an empty journal gives no NaN, and within float16


def _mlp(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, 2 * _WIDTH), nn.SiLU(), nn.Linear(2 * _WIDTH, outputs))


class JournalReader(Reader):
    """The present scene attends to the entries, and a tally sums them. Both weigh an entry by its count.

    It sees their order but not their times, so a pause changes nothing.
    """

    def __init__(self, method: Auto, width: int, cameras: int) -> None:
        super().__init__()
        self.look = nn.Sequential(nn.Linear(cameras * method.grid**2 * width, _WIDTH), nn.LayerNorm(_WIDTH))
        # An entry's key, value and contribution to the tally.
        self.entry = _mlp(_WIDTH + len(method.poses.centre) + 2 * len(_ORDER_SCALES), 3 * _WIDTH)
        self.scene = nn.Sequential(nn.Linear(cameras * width, _WIDTH), nn.LayerNorm(_WIDTH))
        self.query = nn.Linear(_WIDTH, _WIDTH)
        # Heads start out with different tastes, from the newest entry to the opening one.
        self.order_bias = nn.Parameter(4.0 * torch.eye(2 * len(_ORDER_SCALES), _HEADS))
        self.digest = nn.Sequential(_mlp(3 * _WIDTH, _WIDTH), nn.LayerNorm(_WIDTH))
        self.out, self.gate = nn.Linear(_WIDTH, cameras * width), nn.Linear(_WIDTH, 1)
        if foretold := method.foresight * len(method.poses.centre):
            self.foretell = nn.Linear(_WIDTH, foretold)
            nn.init.zeros_(self.foretell.weight)
        for parameter in (*self.out.parameters(), *self.gate.parameters()):
            nn.init.zeros_(parameter)  # training begins at the policy without memory

    def prepare(self, memory: Mapping[str, Tensor]) -> dict[str, Tensor]:
        skips = self.training and memory["mask"].is_cpu  # most slots are empty, but a graph cannot skip them
        if skips:
            used = max(1, int(memory["mask"].sum(1).max()))
            memory = {name: memory[name][:, :used] for name in ("mask", "counts", "poses")} | {
                "bank": memory["bank"][:, :, :used]
            }
        mask, counts = memory["mask"].float(), memory["counts"].float()
        rank = mask.cumsum(-1) - 1
        ends = (mask.sum(-1, keepdim=True) - 1 - rank, rank.clamp(min=0))
        order = torch.stack([(-end / scale).exp() for end in ends for scale in _ORDER_SCALES], -1)
        parts = (memory["bank"].transpose(1, 2), _POSE_GAIN * memory["poses"], order)
        if skips:
            filled = mask > 0
            entries = mask.new_zeros(*mask.shape, 3 * _WIDTH)
            entries[filled] = self._entries(*(part[filled] for part in parts))
        else:
            entries = self._entries(*parts)
        key, value, share = entries.chunk(3, -1)
        bias = (order @ self.order_bias).float() + torch.where(mask > 0, counts.clamp(min=1).log(), _MASKED)[
            ..., None
        ]
        return {
            "key": key.unflatten(-1, (_HEADS, -1)),
            "value": value.unflatten(-1, (_HEADS, -1)),
            "bias": bias,
            "tally": (counts[..., None] * share.relu()).sum(1).log1p(),
            "mask": mask,
        }

    def fuse(self, tokens: Tensor, prepared: Mapping[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        digest, weights = self._digest(tokens, prepared)
        gate = self.gate(digest).sigmoid() * prepared["mask"].amax(-1, keepdim=True)
        added = (gate * self.out(digest)).unflatten(-1, (tokens.shape[1], 1, -1))
        return tokens + added.to(tokens.dtype), {"attention": weights.mean(-1), "gate": gate[:, 0]}

    def loss(self, tokens: Tensor, known: Mapping[str, Tensor]) -> Tensor:
        if "coming" not in known:
            return super().loss(tokens, known)
        foretold = self.foretell(self._digest(tokens, known)[0]).float()
        return (foretold - known["coming"].flatten(1)).abs().mean(1)

    def _digest(self, tokens: Tensor, prepared: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        scene = self.scene(tokens.mean(2).flatten(1).to(self.out.weight.dtype)).float()
        query = self.query(scene).unflatten(-1, (_HEADS, -1))[:, None]
        scores = (query * prepared["key"]).sum(-1) * query.shape[-1] ** -0.5 + prepared["bias"]
        weights = scores.softmax(1) * prepared["mask"][..., None]
        read = (weights[..., None] * prepared["value"]).sum(1).flatten(1)
        return self.digest(torch.cat([scene, read, prepared["tally"]], -1)), weights

    def _entries(self, bank: Tensor, poses: Tensor, order: Tensor) -> Tensor:
        look = self.look(bank.flatten(-3)).float()
        return self.entry(torch.cat([look, poses, order], -1)).float()


READER = JournalReader
