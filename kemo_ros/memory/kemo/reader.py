"""KEMO's fusion: masked cross-attention to the bank, added through a gate."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from kemo_ros.errors import KemoError
from kemo_ros.memory.kemo.method import Kemo
from kemo_ros.memory.reader import Reader

_MASKED = -1e4  # finite, so that an empty bank gives no NaN, and within float16


class GatedFusion(Reader):
    """X + sigmoid(g([X; X'])) * X', where X' is what each camera's tokens X read from its own bank."""

    def __init__(self, method: Kemo, width: int) -> None:
        super().__init__()
        if width % method.heads:
            raise KemoError(f"{method.heads} attention heads do not divide a token width of {width}")
        self._heads = method.heads
        self.slot_embedding = nn.Parameter(0.1 * torch.randn(method.slots, 1, width))
        self.token_norm, self.bank_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.gate = nn.Linear(2 * width, width)
        nn.init.zeros_(self.gate.weight)
        nn.init.constant_(self.gate.bias, method.gate_bias)

    def forward(self, tokens: Tensor, memory: Mapping[str, Tensor]) -> Tensor:
        read, gate = self._read(tokens, memory)
        return tokens + gate * read

    def explain(self, tokens: Tensor, memory: Mapping[str, Tensor]) -> dict[str, Tensor]:
        query, key, _, bias = self._project(tokens, memory)
        weights = (query @ key.transpose(-1, -2) * query.shape[-1] ** -0.5 + bias).softmax(-1)
        per_slot = weights.mean((1, 2)).unflatten(0, tokens.shape[:2]).mean(1)
        attention = per_slot.unflatten(-1, (len(self.slot_embedding), -1)).sum(-1)
        return {
            "attention": attention * memory["mask"],
            "gate": self._read(tokens, memory)[1].mean((1, 2, 3)),
        }

    def _read(self, tokens: Tensor, memory: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        query, key, value, bias = (part.float() for part in self._project(tokens, memory))
        with torch.autocast("cpu", enabled=False):  # the CPU's bfloat16 kernel is five times slower
            heads = functional.scaled_dot_product_attention(query, key, value, bias)
        read = self.out(heads.transpose(1, 2).reshape(tokens.shape))
        read = read * memory["mask"].amax(-1)[:, None, None, None].to(read.dtype)
        return read, self.gate(torch.cat([tokens.to(read.dtype), read], -1)).sigmoid()

    def _project(self, tokens: Tensor, memory: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Queries, keys and values as (batch * cameras, heads, tokens, head width), and the mask's bias."""
        bank = self.bank_norm(memory["bank"] + self.slot_embedding).flatten(2, 3)
        query, key, value = (
            part.flatten(0, 1).unflatten(-1, (self._heads, -1)).transpose(1, 2)
            for part in (self.query(self.token_norm(tokens)), self.key(bank), self.value(bank))
        )
        bias = ((1 - memory["mask"]) * _MASKED)[:, None, :, None].expand(memory["bank"].shape[:-1])
        return query, key, value, bias.reshape(len(key), 1, 1, -1).to(query.dtype)


READER = GatedFusion
