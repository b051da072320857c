"""Slot queries condense the queue. The action expert reads the slots and the present feature."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from kemo_ros.memory.condense.method import Condense
from kemo_ros.memory.layers import ExpertAttention, attend, mlp, pooled
from kemo_ros.memory.method import BANK
from kemo_ros.memory.reader import Host, Reader, Tensors

_PRESENT_TOKENS = 6


class Condenser(Reader):
    adapts: ClassVar[bool] = True

    def __init__(self, method: Condense, width: int, cameras: int) -> None:
        super().__init__()
        self._method, size = method, method.width
        self.projector = nn.Sequential(mlp(cameras * method.grid**2 * width, size, size), nn.LayerNorm(size))
        self.base, self.slot = (nn.Parameter(torch.randn(method.slots, size)) for _ in range(2))
        self.queries = mlp(size + 1, size, size)
        self.time_table = nn.Parameter(torch.randn(method.queue, size))  # by age
        self.time_scale = nn.Parameter(torch.zeros(1))
        self.query, self.key, self.value, self.out = (nn.Linear(size, size) for _ in range(4))
        self.expand = nn.Linear(size, _PRESENT_TOKENS * size)

    def attach(self, host: Host) -> None:
        size, heads = self._method.width, self._method.heads
        self.expert = ExpertAttention(host, size, heads, size // heads, host.expert_width)

    def prepare(self, memory: Tensors) -> dict[str, Tensor]:
        mask = memory["mask"].float()
        features = self.projector(memory[BANK].transpose(1, 2).flatten(2)).float()
        ages = (mask.sum(-1, keepdim=True) - mask.cumsum(-1)).long()
        # Time is in the values alone, so that a slot picks its frames by what they show.
        timed = features + self.time_scale * functional.embedding(ages, self.time_table)
        places = torch.arange(len(self.base), device=mask.device)[:, None] / (len(self.base) - 1)
        queries = self.query(self.queries(torch.cat([self.base, places], -1)) + self.slot)
        read, weights = attend(
            queries[None], self.key(features), self.value(timed), self._method.heads, mask[:, None, None]
        )
        return {"slots": self.out(read), "shares": weights.mean(1) * mask[:, None], "filled": mask.amax(-1)}

    def consult(self, tokens: Tensor, prepared: Tensors, instruction: Tensor) -> dict[str, Tensor]:
        present = self.projector(pooled(tokens, self._method.grid).flatten(1)).float()
        slots = torch.where(
            prepared["filled"][:, None, None] > 0, prepared["slots"].float(), present[:, None]
        )
        expanded = self.expand(present).unflatten(-1, (_PRESENT_TOKENS, -1)).float()
        return {**prepared, "slots": slots, "pairs": self.expert.project(torch.cat([slots, expanded], 1))}

    def adapt(self, features: Tensor, context: Tensors, layer: int) -> Tensor:
        return features + self.expert(features, context["pairs"], layer)

    def report(self, summary: Tensor | None, context: Tensors) -> dict[str, Tensor]:
        return {"attention": context["shares"].mean(1), "gate": context["filled"]}

    def loss(self, tokens: Tensor, known: Tensors) -> Tensor:
        method, count = self._method, self._method.slots
        with torch.autocast(tokens.device.type, enabled=False):
            rows = functional.normalize(known["shares"].mean(0), dim=-1)
            overlap = (rows @ rows.T - torch.eye(count, device=rows.device)).square().sum() / count**2
            inner = functional.normalize(known["slots"][:, 1:-1], dim=-1)
            pairs = max(1, (count - 2) * (count - 3) // 2)
            likeness = (inner @ inner.transpose(1, 2)).triu(1).square().sum((1, 2)) / pairs
        return method.diversity_weight * overlap + method.slot_weight * likeness


READER = Condenser
