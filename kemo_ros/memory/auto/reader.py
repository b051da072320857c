"""Reads the journal by content, so that a missed or an extra entry shifts nothing."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from kemo_ros.memory.auto.method import Auto
from kemo_ros.memory.layers import MASKED, GatedMlp, silent
from kemo_ros.memory.reader import Reader

_WIDTH, _HIDDEN, _HEADS = 128, 192, 8
_HOPS = 2  # one finds which colour is due, and the next where that was seen
_ORDER_SCALES = (0.5, 2.0, 8.0)  # in entries, from either end
_POSE_GAIN = 4.0  # poses span about 1; this brings them to the scale of the other inputs


class _Hop(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query = nn.Linear(_WIDTH, _WIDTH)
        self.digest = nn.Sequential(GatedMlp(3 * _WIDTH, _HIDDEN, _WIDTH), nn.LayerNorm(_WIDTH))

    def forward(self, asking: Tensor, prepared: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """What it makes of the entries, and its attention (batch, slots, heads)."""
        query = self.query(asking).unflatten(-1, (_HEADS, -1))[:, None]
        scores = (query * prepared["key"]).sum(-1) * query.shape[-1] ** -0.5 + prepared["bias"]
        weights = scores.softmax(1) * prepared["mask"][..., None]
        read = (weights[..., None] * prepared["value"]).sum(1).flatten(1)
        return self.digest(torch.cat([asking, read, prepared["tally"]], -1)).float(), weights


class _Rehearsal(nn.Module):
    def forward(self, reader: Reader, batch: Mapping[str, Any]) -> Tensor:
        tokens, memory = batch["tokens"], batch["memory"]
        return reader.loss(tokens, {**memory, **reader.explain(tokens, memory)})


class JournalReader(Reader):
    """The present scene attends to the entries, and a tally sums them. Both weigh an entry by its count.

    It sees their order but not their times, so a pause changes nothing.
    """

    def __init__(self, method: Auto, width: int, cameras: int) -> None:
        super().__init__()
        self.look = nn.Sequential(nn.Linear(cameras * method.grid**2 * width, _WIDTH), nn.LayerNorm(_WIDTH))
        # An entry's key, value and contribution to the tally.
        self.entry = GatedMlp(_WIDTH + len(method.poses.centre) + 2 * len(_ORDER_SCALES), _HIDDEN, 3 * _WIDTH)
        self.scene = nn.Sequential(nn.Linear(cameras * width, _WIDTH), nn.LayerNorm(_WIDTH))
        # Heads start out with different tastes, from the newest entry to the opening one.
        self.order_bias = nn.Parameter(4.0 * torch.eye(2 * len(_ORDER_SCALES), _HEADS))
        self.hops = nn.ModuleList(_Hop() for _ in range(_HOPS))
        self.think = nn.Sequential(nn.LayerNorm(_WIDTH), GatedMlp(_WIDTH, _HIDDEN, _WIDTH))
        foretold = method.foresight * len(method.poses.centre)
        self.foretell = silent(_WIDTH, foretold) if foretold else None
        self.norm = nn.LayerNorm(_WIDTH)
        self.out, self.gate = silent(_WIDTH + foretold, cameras * width), silent(_WIDTH, 1)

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
        counted = torch.where(mask > 0, counts.clamp(min=1).log(), MASKED)
        return {
            "key": key.unflatten(-1, (_HEADS, -1)),
            "value": value.unflatten(-1, (_HEADS, -1)),
            "bias": (order @ self.order_bias).float() + counted[..., None],
            "tally": (counts[..., None] * share.relu()).sum(1).log1p(),
            "mask": mask,
        }

    def fuse(self, tokens: Tensor, prepared: Mapping[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        scene = self.scene(tokens.mean(2).flatten(1).to(self.out.weight.dtype)).float()
        digest, weights = self.hops[0](scene, prepared)
        attention = weights.mean(-1)
        for hop in self.hops[1:]:
            more, weights = hop(digest, prepared)
            digest, attention = digest + more, attention + weights.mean(-1)
        digest = digest + self.think(digest)
        passed = self.norm(digest)
        gate = self.gate(passed).sigmoid() * prepared["mask"].amax(-1, keepdim=True)
        told = {"attention": attention / _HOPS, "gate": gate[:, 0]}
        if self.foretell:
            told["foretold"] = self.foretell(digest).float()
            # Where to go next is the same thing to the policy in every task, so it learns its use from all.
            passed = torch.cat([passed, _POSE_GAIN * told["foretold"].detach()], -1)
        added = (gate * self.out(passed)).unflatten(-1, (tokens.shape[1], 1, -1))
        return tokens + added.to(tokens.dtype), told

    def loss(self, tokens: Tensor, known: Mapping[str, Tensor]) -> Tensor:
        if "coming" not in known:
            return super().loss(tokens, known)
        return (known["foretold"] - known["coming"].flatten(1)).abs().mean(1)

    def rehearsal(self) -> nn.Module:
        return _Rehearsal()

    def _entries(self, bank: Tensor, poses: Tensor, order: Tensor) -> Tensor:
        look = self.look(bank.flatten(-3)).float()
        return self.entry(torch.cat([look, poses, order], -1)).float()


READER = JournalReader
