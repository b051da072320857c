"""Torch parts that several readers share."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from kemo_ros.memory.reader import Host

MASKED = -1e4  # finite, so that an empty memory gives no NaN, and within float16


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


class GatedMlp(nn.Module):
    """Its products let one input switch another on, which a plain layer takes long to learn."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.widen, self.narrow = nn.Linear(inputs, 2 * hidden), nn.Linear(hidden, outputs)

    def forward(self, features: Tensor) -> Tensor:
        gate, value = self.widen(features).chunk(2, -1)
        return self.narrow(functional.silu(gate) * value)


def silent(inputs: int, outputs: int) -> nn.Linear:
    """It starts at zero, so that training begins at the policy without memory."""
    linear = nn.Linear(inputs, outputs)
    for parameter in linear.parameters():
        nn.init.zeros_(parameter)
    return linear


def pooled(tokens: Tensor, grid: int) -> Tensor:
    """As `bank.pool_tokens`."""
    side = math.isqrt(tokens.shape[-2])
    grids = tokens.flatten(0, -3).transpose(1, 2).unflatten(-1, (side, side))
    cells = functional.adaptive_avg_pool2d(grids, grid).flatten(2).transpose(1, 2)
    return cells.unflatten(0, tokens.shape[:-2])


def sinusoid(ages: Tensor, width: int) -> Tensor:
    """(..., width): sin(age / 10000^(j / width)), which is zero for the present."""
    return (ages[..., None] * 1e4 ** (-torch.arange(width, device=ages.device) / width)).sin()


def by_head(features: Tensor, heads: int) -> Tensor:
    """(..., tokens, width) to (..., heads, tokens, head width)."""
    return features.unflatten(-1, (heads, -1)).transpose(-2, -3)


def attend(
    query: Tensor, key: Tensor, value: Tensor, heads: int, mask: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """What is read, and the weights (..., heads, queries, keys). `mask` is 1 where a key may be seen."""
    dtype = query.dtype
    with torch.autocast(query.device.type, enabled=False):  # small products are slower in bfloat16
        query, key, value = (by_head(part.float(), heads) for part in (query, key, value))
        scores = query @ key.transpose(-1, -2) * query.shape[-1] ** -0.5
        weights = (scores if mask is None else scores + (1 - mask.float()) * MASKED).softmax(-1)
        return (weights @ value).transpose(-2, -3).flatten(-2).to(dtype), weights


class Attention(nn.Module):
    """Pre-norm, with its residual."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self._heads, self.norm, self.source_norm = heads, nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.pair, self.out = (nn.Linear(width, size) for size in (width, 2 * width, width))

    def forward(self, tokens: Tensor, source: Tensor, mask: Tensor | None = None) -> Tensor:
        """`mask` is (batch, source tokens)."""
        key, value = self.pair(self.source_norm(source)).chunk(2, -1)
        mask = None if mask is None else mask[:, None, None]
        return tokens + self.out(attend(self.query(self.norm(tokens)), key, value, self._heads, mask)[0])


class ExpertAttention(nn.Module):
    """In each layer of the expert, action tokens read memory tokens, by heads that share keys and values."""

    def __init__(self, host: Host, width: int, heads: int, head_width: int, outputs: int) -> None:
        super().__init__()
        self._head_width, layers = head_width, range(host.expert_layers)
        self.norm, self.pairs = nn.LayerNorm(width), nn.Linear(width, len(layers) * 2 * head_width)
        self.queries = nn.ModuleList(nn.Linear(host.expert_width, heads * head_width) for _ in layers)
        self.outs = nn.ModuleList(silent(heads * head_width, outputs) for _ in layers)

    def project(self, memory: Tensor) -> Tensor:
        """(batch, tokens, layers, key | value, head width), once for all layers and denoising steps."""
        return self.pairs(self.norm(memory)).unflatten(-1, (-1, 2, self._head_width))

    def forward(self, features: Tensor, pairs: Tensor, layer: int) -> Tensor:
        queries = self.queries[layer](features)
        rows = queries.reshape(len(queries), -1, self._head_width)  # the heads are just more rows
        read = attend(rows, pairs[:, :, layer, 0], pairs[:, :, layer, 1], 1)[0]
        return self.outs[layer](read.reshape(queries.shape)).to(features.dtype)
