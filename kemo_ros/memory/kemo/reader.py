"""KEMO's fusion: masked cross-attention to the bank, added through a gate."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from kemo_ros.errors import KemoError
from kemo_ros.memory.kemo.method import Kemo
from kemo_ros.memory.layers import MASKED, by_head
from kemo_ros.memory.reader import Reader


class GatedFusion(Reader):
    """X + sigmoid(g([X; X'])) * X', where X' is what each camera's tokens X read from its own bank."""

    def __init__(self, method: Kemo, width: int, cameras: int) -> None:
        super().__init__()
        if width % method.heads:
            raise KemoError(f"{method.heads} attention heads do not divide a token width of {width}")
        self._heads = method.heads
        self.slot_embedding = nn.Parameter(0.1 * torch.randn(method.slots, 1, width))
        self.token_norm, self.bank_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.gate = nn.Linear(2 * width, width) if method.gated else None
        if self.gate:
            nn.init.zeros_(self.gate.weight)
            nn.init.constant_(self.gate.bias, method.gate_bias)

    def prepare(self, memory: Mapping[str, Tensor]) -> dict[str, Tensor]:
        bank = self.bank_norm(memory["bank"] + self.slot_embedding).flatten(2, 3)
        bias = ((1 - memory["mask"]) * MASKED)[:, None, :, None].expand(memory["bank"].shape[:-1])
        return {
            "key": self._by_head(self.key(bank)),
            "value": self._by_head(self.value(bank)),
            "bias": bias.flatten(0, 1).flatten(1)[:, None, None].float(),
            "mask": memory["mask"],
        }

    def fuse(self, tokens: Tensor, prepared: Mapping[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        query = self._by_head(self.query(self.token_norm(tokens)))
        with torch.autocast("cpu", enabled=False):  # the CPU's bfloat16 kernel is five times slower
            if query.requires_grad and self.training:  # faster, but it keeps its weights to itself
                heads, explained = self._attend(query, prepared), dict[str, Tensor]()
            else:
                heads, explained = self._attend_openly(query, prepared)
        read = self.out(heads.transpose(1, 2).reshape(tokens.shape).to(self.out.weight.dtype))
        read = read * prepared["mask"].amax(-1)[:, None, None, None].to(read.dtype)
        if not self.gate:
            return tokens + read, explained | {"gate": prepared["mask"].amax(-1)}
        gate = self.gate(torch.cat([tokens.to(read.dtype), read], -1)).sigmoid()
        return tokens + gate * read, explained | {"gate": gate.mean((1, 2, 3))}

    def _attend(self, query: Tensor, prepared: Mapping[str, Tensor]) -> Tensor:
        return functional.scaled_dot_product_attention(
            query, prepared["key"], prepared["value"], prepared["bias"]
        )

    def _attend_openly(
        self, query: Tensor, prepared: Mapping[str, Tensor]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        scores = query @ prepared["key"].transpose(-1, -2) * query.shape[-1] ** -0.5
        weights, mask = (scores + prepared["bias"]).softmax(-1), prepared["mask"]
        per_token = weights.mean((1, 2)).unflatten(0, (mask.shape[0], -1)).mean(1)
        attention = per_token.unflatten(-1, (mask.shape[1], -1)).sum(-1) * mask
        return weights @ prepared["value"], {"attention": attention}

    def _by_head(self, part: Tensor) -> Tensor:
        """(batch, cameras, tokens, width) to (batch * cameras, heads, tokens, head width)."""
        return by_head(part.flatten(0, 1), self._heads).float()


READER = GatedFusion
