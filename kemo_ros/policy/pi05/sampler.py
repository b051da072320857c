"""pi0.5's sampler without the work that cannot change its answer.

It reads LeRobot's weights in place and rounds where LeRobot does. Shapes are fixed and nothing waits for the
GPU, so a whole chunk can be one CUDA graph; the CPU runs the same code.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from kemo_ros.policy.lerobot.flow import Velocity, step_times
from kemo_ros.policy.lerobot.vla import Sampler, Vla

PROMPT_MULTIPLE = 32
_MASKED = -1e30


class _Layer(NamedTuple):
    """Matrices that share an input are joined, so that each pair or triple is one product."""

    qkv: Tensor
    out: Tensor
    gate_up: Tensor
    down: Tensor

    @classmethod
    def of(cls, layer: Any) -> "_Layer":
        attention, mlp = layer.self_attn, layer.mlp
        qkv = _joined(attention.q_proj, attention.k_proj, attention.v_proj)
        return cls(qkv, attention.o_proj.weight, _joined(mlp.gate_proj, mlp.up_proj), mlp.down_proj.weight)


def _joined(*linears: nn.Linear) -> Tensor:
    """Their weights as one matrix, of which they then hold views."""
    matrix = torch.cat([linear.weight for linear in linears])
    for linear, rows in zip(linears, matrix.split([it.out_features for it in linears]), strict=True):
        linear.weight.data = rows
    return matrix


class FastSampler(Sampler):
    @torch.no_grad()
    def __init__(self, vla: Vla) -> None:
        self._vla, model, config = vla, vla.model, vla.config
        self.steps, longest = config.num_inference_steps, config.tokenizer_max_length
        self.prompt_lengths = (*range(PROMPT_MULTIPLE, longest, PROMPT_MULTIPLE), longest)
        backbone = model.paligemma_with_expert.paligemma.model.language_model
        expert = model.paligemma_with_expert.gemma_expert.model
        self._rotary, self._eps = backbone.rotary_emb, backbone.config.rms_norm_eps
        self._head_width = backbone.config.head_dim
        self._backbone, self._expert = ([_Layer.of(it) for it in part.layers] for part in (backbone, expert))
        self._scales = [1 + norm.weight.float() for norm in _norms(backbone)]

        # The expert's norms depend on the time alone. The last entry is for committed rows.
        weight = model.action_in_proj.weight
        times = weight.new_tensor([*step_times(self.steps), 0.0])
        condition = model.embed_suffix(weight.new_zeros(len(times), 1, weight.shape[1]), times)[-1]
        table = torch.stack([norm.dense(condition) for norm in _norms(expert)], 1).unflatten(-1, (3, 1, -1))
        table[:, :, 0] += 1
        self._modulation = table  # (times, norms, scale | shift | gate, 1, width)
        self._cache: Tensor | None = None

    def __call__(self, tokens: Tensor, prompt: Mapping[str, Tensor], held: Tensor | None) -> Velocity:
        model, rows, dtype = self._vla.model, self._vla.config.chunk_size, self._vla.dtype
        prefix = self._vla.prefix(tokens, prompt)
        present = functional.pad(prefix.present[0], (0, rows), value=True)
        bias = torch.where(present, 0.0, _MASKED).to(dtype)
        hidden = prefix.embeddings[0].to(dtype)
        turns = torch.stack(self._rotary(hidden, present.cumsum(0)[None] - 1))[:, 0, :, None]
        cache = self._cache_for(tokens, len(present))
        self._fill(cache[:, :, :-rows], hidden, turns[:, :-rows], bias[:-rows])

        def velocity(noisy: Tensor, step: int) -> Tensor:
            modulation = self._modulation[step]
            if held is not None:
                modulation = torch.where(held[0, :, None], self._modulation[-1], modulation)
            hidden = model.action_in_proj(noisy[0]).to(dtype)
            features = self._denoise(cache, hidden, modulation, turns[:, -rows:], bias)
            return model.action_out_proj(features.float())[None]

        return velocity

    def _cache_for(self, tokens: Tensor, length: int) -> Tensor:
        """(layers, key | value, length, head width), at the same address for every prompt."""
        if self._cache is None:
            config = self._vla.config
            longest = tokens.shape[1] * tokens.shape[2] + config.tokenizer_max_length + config.chunk_size
            shape = (len(self._backbone), 2, longest, self._head_width)
            self._cache = tokens.new_zeros(shape, dtype=self._vla.dtype)
        return self._cache[:, :, :length]

    def _fill(self, cache: Tensor, hidden: Tensor, turns: Tensor, bias: Tensor) -> None:
        for index, layer in enumerate(self._backbone):
            normed = (self._normed(hidden) * self._scales[2 * index]).to(hidden.dtype)
            queries, cache[index, 0], cache[index, 1] = self._project(layer, normed, turns)
            if index == len(self._backbone) - 1:
                return  # the expert reads only keys and values
            hidden = hidden + _attend(layer, queries, cache[index, 0], cache[index, 1], bias)
            normed = (self._normed(hidden) * self._scales[2 * index + 1]).to(hidden.dtype)
            hidden = hidden + _feed_forward(layer, normed)

    def _denoise(
        self, cache: Tensor, hidden: Tensor, modulation: Tensor, turns: Tensor, bias: Tensor
    ) -> Tensor:
        rows, dtype = len(hidden), hidden.dtype
        scales, shifts, gates = modulation[:, 0], modulation[:, 1], modulation[:, 2].to(dtype)

        def normed(hidden: Tensor, norm: int) -> Tensor:
            return torch.addcmul(shifts[norm], self._normed(hidden), scales[norm]).to(dtype)

        for index, layer in enumerate(self._expert):
            queries, key, value = self._project(layer, normed(hidden, 2 * index), turns)
            if hidden.requires_grad:  # guidance differentiates through this, so nothing may be overwritten
                keys, values = torch.cat([cache[index, :, :-rows], torch.stack([key, value])], 1)
            else:
                cache[index, 0, -rows:], cache[index, 1, -rows:] = key, value
                keys, values = cache[index]
            hidden = torch.addcmul(hidden, _attend(layer, queries, keys, values, bias), gates[2 * index])
            fed = _feed_forward(layer, normed(hidden, 2 * index + 1))
            hidden = torch.addcmul(hidden, fed, gates[2 * index + 1])
        return normed(hidden, -1)

    def _normed(self, hidden: Tensor) -> Tensor:
        return functional.rms_norm(hidden.float(), hidden.shape[-1:], eps=self._eps)

    def _project(self, layer: _Layer, hidden: Tensor, turns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Queries (tokens, heads, head width), and the one key and value that all heads share."""
        heads = functional.linear(hidden, layer.qkv).unflatten(-1, (-1, self._head_width))
        first, second = heads[:, :-1].chunk(2, -1)
        turned = torch.addcmul(heads[:, :-1] * turns[0], torch.cat([-second, first], -1), turns[1])
        return turned[:, :-1], turned[:, -1], heads[:, -1]


def _norms(model: Any) -> list[Any]:
    pairs = ((layer.input_layernorm, layer.post_attention_layernorm) for layer in model.layers)
    return [*(norm for pair in pairs for norm in pair), model.norm]


def _attend(layer: _Layer, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    """With one key head, the query heads are just more rows, and nothing need be repeated."""
    scores = torch.addmm(bias, queries.flatten(0, 1), keys.T, alpha=queries.shape[-1] ** -0.5)
    return functional.linear((scores.softmax(-1) @ values).view(len(queries), -1), layer.out)


def _feed_forward(layer: _Layer, hidden: Tensor) -> Tensor:
    gate, up = functional.linear(hidden, layer.gate_up).chunk(2, -1)
    return functional.linear(functional.gelu(gate, approximate="tanh") * up, layer.down)
