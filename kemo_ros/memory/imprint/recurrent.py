"""The recurrent encoder: layers of the gated delta rule."""

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from kemo_ros.memory.imprint.method import KERNEL, Imprint
from kemo_ros.memory.imprint.tapes import Tapes
from kemo_ros.memory.layers import Attention, by_head, mlp
from kemo_ros.memory.reader import Tensors

_DECAY_BIAS, _WRITE_BIAS = -4.0, -1.0
_SLOWEST = 4.0  # later heads start with lower biases, down by this much, and so remember for longer

Starts = Callable[[Tensor, Tensor], Tensor]  # from each chunk's effect, the matrices that it starts with


def delta_rule(
    query: Tensor | None, key: Tensor, value: Tensor, log_decay: Tensor, strength: Tensor, starts: Starts
) -> tuple[Tensor | None, Tensor]:
    """S = a S; S = S + b (v - S k) k^T, for all the tokens of a chunk at once.

    Arguments are (chunks, heads, tokens, width or 1). Gives S q after each token, and S^T after each chunk.
    """
    count, device = key.shape[-2], key.device
    log_kept = log_decay.cumsum(-2)
    kept, between = log_kept.exp(), (log_kept - log_kept.transpose(-1, -2)).clamp(max=0).exp().tril()
    # What a token adds is corrected for those before it, by (I + L)^-1 = (I - L)(I + L^2)(I + L^4)...
    power = -(strength * between * (key @ key.transpose(-1, -2))).tril(-1)
    inverse = torch.eye(count, device=device) + power
    for _ in range(math.ceil(math.log2(count)) - 1):
        power = power @ power
        inverse = inverse + inverse @ power
    both = inverse @ (strength * torch.cat([value, kept * key], -1))
    added, erased = ((key * (log_kept[..., -1:, :] - log_kept).exp()).transpose(-1, -2) @ both).chunk(2, -1)
    carried = kept[..., -1:, :] * torch.eye(key.shape[-1], device=device) - erased
    start = starts(carried, added)
    end = carried @ start + added
    if query is None:
        return None, end
    fresh, stale = both.chunk(2, -1)
    return (kept * query) @ start + (between * (query @ key.transpose(-1, -2))) @ (fresh - stale @ start), end


def _scan(tapes: Tapes, carried: Tensor, added: Tensor) -> Tensor:
    """The only work that goes chunk by chunk."""
    effects = (tapes.padded(part).transpose(0, 1).flatten(1, 2).unbind() for part in (carried, added))
    states = [added.new_zeros(tapes.count * added.shape[1], *added.shape[2:])]
    for carry, add in list(zip(*effects, strict=True))[:-1]:
        states.append(torch.baddbmm(add, carry, states[-1]))
    return tapes.flat(torch.stack(states).unflatten(1, (tapes.count, -1)).transpose(0, 1))


class _Layer(nn.Module):
    """Nothing but its matrices is read of the `last`."""

    def __init__(self, width: int, heads: int, last: bool) -> None:
        super().__init__()
        self._heads, self._last, self.norm = heads, last, nn.LayerNorm(width)
        self.taps = nn.Parameter(
            0.1 * torch.randn(KERNEL, width) + (torch.arange(KERNEL) == KERNEL - 1)[:, None]
        )
        self.pair, self.gates = nn.Linear(width, 2 * width), nn.Linear(width, 2 * heads)
        with torch.no_grad():
            self.gates.bias.copy_(-torch.linspace(0, _SLOWEST, heads).repeat(2))
        if not last:
            self.query, self.out = nn.Linear(width, width), nn.Linear(width, width)
            self.feed = nn.Sequential(nn.LayerNorm(width), mlp(width, 2 * width, width))

    def forward(
        self, chunks: Tensor, preceding: Callable[[Tensor], Tensor], starts: Starts
    ) -> tuple[Tensor, Tensor, Tensor]:
        """(chunks, tokens, width) in and out; and after each chunk, its matrices and its last inputs."""
        normed, count = self.norm(chunks).float(), chunks.shape[1]
        tails = normed[:, 1 - KERNEL :]
        padded = torch.cat([preceding(tails).float(), normed], 1)
        first, *others = (tap * padded[:, at : at + count] for at, tap in enumerate(self.taps.unbind()))
        mixed = functional.silu(sum(others, first))
        key, value = (by_head(part.float(), self._heads) for part in self.pair(mixed).chunk(2, -1))
        decay, write = (by_head(part.float(), self._heads) for part in self.gates(mixed).chunk(2, -1))
        query = None if self._last else _unit(by_head(self.query(mixed).float(), self._heads))
        with torch.autocast(chunks.device.type, enabled=False):  # errors would build up over an episode
            log_decay, strength = -functional.softplus(decay + _DECAY_BIAS), (write + _WRITE_BIAS).sigmoid()
            read, matrices = delta_rule(query, _unit(key), value, log_decay, strength, starts)
        if read is not None:
            chunks = chunks + self.out(read.transpose(1, 2).flatten(2))
            chunks = chunks + self.feed(chunks)
        return chunks, matrices, tails


def _unit(vectors: Tensor) -> Tensor:
    return vectors * (vectors.square().sum(-1, keepdim=True) + 1e-6).rsqrt()


class Recurrent(nn.Module):
    def __init__(self, method: Imprint) -> None:
        super().__init__()
        width, self._heads, count = method.width, method.heads, method.layers
        self.layers = nn.ModuleList(_Layer(width, method.heads, at == count - 1) for at in range(count))
        self.query, self.out = nn.Linear(width, width), nn.Linear(width, width)
        self.read_norm, self.glance = nn.RMSNorm(width // method.heads, 1e-4), Attention(width, method.heads)

    def write(self, chunk: Tensor, state: Tensors) -> dict[str, Tensor]:
        matrices, tails = [], []
        for at, layer in enumerate(self.layers):
            tail, start = state["tails"][:, at], state["matrices"][:, at]
            chunk, end, tail = layer(chunk, lambda _, tail=tail: tail, lambda *_, start=start: start)
            matrices.append(end)
            tails.append(tail)
        return {"matrices": torch.stack(matrices, 1), "tails": torch.stack(tails, 1)}

    def recollect(self, chunks: Tensor, tapes: Tapes) -> dict[str, Tensor]:
        for layer in self.layers:
            chunks, matrices, _ = layer(chunks, tapes.preceding, functools.partial(_scan, tapes))
        return {"matrices": tapes.newest(matrices, 1)[0]}  # as if the last layer were the only one

    def read(self, queries: Tensor, memory: Tensors, recent: Tensor, recent_mask: Tensor) -> Tensor:
        asked = _unit(by_head(self.query(queries).float(), self._heads))
        with torch.autocast(queries.device.type, enabled=False):
            found = self.read_norm(asked @ memory["matrices"][:, -1].float())
        return self.glance(queries + self.out(found.transpose(1, 2).flatten(2)), recent, recent_mask)
