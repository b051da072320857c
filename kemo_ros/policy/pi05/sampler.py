"""pi0.5's sampler without the work that cannot change its answer.

It reads LeRobot's weights in place and rounds where LeRobot does. Shapes are fixed and nothing waits for the
GPU, so a whole chunk can be one CUDA graph. A GPU compiles each layer; the CPU runs the same code.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from kemo_ros.policy.lerobot.flow import Velocity, step_times
from kemo_ros.policy.lerobot.vla import Adapt, Sampler, Vla, last_present

PROMPT_MULTIPLE = 32
_MASKED = -1e30
_KEYS_MULTIPLE = 8  # a GPU's matrix units need aligned rows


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
        self._scales = torch.stack([1 + norm.weight.float() for norm in _norms(backbone)])

        # The expert's norms depend on the time alone. The last entry is for committed rows.
        weight = model.action_in_proj.weight
        times = weight.new_tensor([*step_times(self.steps), 0.0])
        condition = model.embed_suffix(weight.new_zeros(len(times), 1, weight.shape[1]), times)[-1]
        table = torch.stack([norm.dense(condition) for norm in _norms(expert)], 1).unflatten(-1, (3, 1, -1))
        table[:, :, 0] += 1
        self._modulation = table  # (times, norms, scale | shift | gate, 1, width)
        self._read, self._denoise = self._backbone_layer, self._expert_layer
        self._halves = self._expert_attention, self._expert_feed_forward  # for a reader to come between

    def compile(self, compiler: Callable[[Any], Any]) -> None:
        self._read, self._denoise = compiler(self._backbone_layer), compiler(self._expert_layer)
        if self._vla.reader.adapts:
            self._halves = compiler(self._expert_attention), compiler(self._expert_feed_forward)

    def __call__(
        self, tokens: Tensor, prompt: Mapping[str, Tensor], held: Tensor | None, adapt: Adapt | None
    ) -> tuple[Velocity, Tensor | None]:
        model, rows, dtype = self._vla.model, self._vla.config.chunk_size, self._vla.dtype
        prefix = self._vla.prefix(tokens, prompt)
        hidden = prefix.embeddings[0].to(dtype)
        gap = -(len(hidden) + rows) % _KEYS_MULTIPLE
        present = functional.pad(functional.pad(prefix.present[0], (0, gap)), (0, rows), value=True)
        bias = torch.where(present, 0.0, _MASKED).to(dtype)
        turns = torch.stack(self._rotary(hidden, present.cumsum(0)[None] - 1))[:, 0, :, None]
        cache, states = self._keys_and_values(
            hidden, turns[:, : len(hidden)].contiguous(), bias[: len(hidden)]
        )
        cache, turns = functional.pad(cache, (0, 0, 0, gap)), turns[:, -rows:].contiguous()

        def velocity(noisy: Tensor, step: int) -> Tensor:
            modulation = self._modulation[step]
            if held is not None:
                modulation = torch.where(held[0, :, None], self._modulation[-1], modulation)
            hidden = model.action_in_proj(noisy[0]).to(dtype)
            normed = self._modulated(hidden, modulation[0])
            for index, layer in enumerate(self._expert):
                norms = modulation[2 * index : 2 * index + 3]
                if not adapt:
                    hidden, normed = self._denoise(layer, hidden, normed, norms, cache[index], turns, bias)
                    continue
                hidden, normed = self._halves[0](layer, hidden, normed, norms, cache[index], turns, bias)
                hidden, normed = self._halves[1](layer, hidden, adapt(normed[None], index)[0], norms)
            return model.action_out_proj(normed.float())[None]

        return velocity, None if states is None else last_present(states[None], prefix.present)

    def _keys_and_values(self, hidden: Tensor, turns: Tensor, bias: Tensor) -> tuple[Tensor, Tensor | None]:
        """(layers, key | value, tokens, head width), computed once for all the denoising steps.

        And the final states, for a reader that takes a summary.
        """
        normed, cache, whole = self._scaled(hidden, self._scales[0]), [], self._vla.reader.takes_summary
        for index, layer in enumerate(self._backbone if whole else self._backbone[:-1]):
            scales = self._scales[2 * index + 1 : 2 * index + 3]
            hidden, normed, pair = self._read(layer, hidden, normed, scales, turns, bias)
            cache.append(pair)
        if whole:
            return torch.stack(cache), normed
        # The expert reads nothing else of the last layer.
        return torch.stack([*cache, self._project(self._backbone[-1], normed, turns)[1]]), None

    def _backbone_layer(
        self, layer: _Layer, hidden: Tensor, normed: Tensor, scales: Tensor, turns: Tensor, bias: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """A layer ends with the next one's norm, which a compiler can then join to its last sum."""
        queries, pair = self._project(layer, normed, turns)
        hidden = hidden + _attend(layer, queries, pair, bias)
        hidden = hidden + _feed_forward(layer, self._scaled(hidden, scales[0]))
        return hidden, self._scaled(hidden, scales[1]), pair

    def _expert_layer(
        self,
        layer: _Layer,
        hidden: Tensor,
        normed: Tensor,
        norms: Tensor,
        cached: Tensor,
        turns: Tensor,
        bias: Tensor,
    ) -> tuple[Tensor, Tensor]:
        hidden, normed = self._expert_attention(layer, hidden, normed, norms, cached, turns, bias)
        return self._expert_feed_forward(layer, hidden, normed, norms)

    def _expert_attention(
        self,
        layer: _Layer,
        hidden: Tensor,
        normed: Tensor,
        norms: Tensor,
        cached: Tensor,
        turns: Tensor,
        bias: Tensor,
    ) -> tuple[Tensor, Tensor]:
        queries, pair = self._project(layer, normed, turns)
        hidden = hidden + norms[0, 2].to(hidden.dtype) * _attend(
            layer, queries, torch.cat([cached, pair], 1), bias
        )
        return hidden, self._modulated(hidden, norms[1])

    def _expert_feed_forward(
        self, layer: _Layer, hidden: Tensor, normed: Tensor, norms: Tensor
    ) -> tuple[Tensor, Tensor]:
        hidden = hidden + norms[1, 2].to(hidden.dtype) * _feed_forward(layer, normed)
        return hidden, self._modulated(hidden, norms[2])

    def _scaled(self, hidden: Tensor, scale: Tensor) -> Tensor:
        return (self._normed(hidden) * scale).to(hidden.dtype)

    def _modulated(self, hidden: Tensor, norm: Tensor) -> Tensor:
        return torch.addcmul(norm[1], self._normed(hidden), norm[0]).to(hidden.dtype)

    def _normed(self, hidden: Tensor) -> Tensor:
        return functional.rms_norm(hidden.float(), hidden.shape[-1:], eps=self._eps)

    def _project(self, layer: _Layer, hidden: Tensor, turns: Tensor) -> tuple[Tensor, Tensor]:
        """Queries (tokens, heads, head width), and the one key and value that all heads share."""
        heads = functional.linear(hidden, layer.qkv).unflatten(-1, (-1, self._head_width))

        def turned(part: Tensor) -> Tensor:
            first, second = part.chunk(2, -1)
            return torch.addcmul(part * turns[0], torch.cat([-second, first], -1), turns[1])

        return turned(heads[:, :-2]), torch.stack([turned(heads[:, -2:-1])[:, 0], heads[:, -1]])


def _norms(model: Any) -> list[Any]:
    pairs = ((layer.input_layernorm, layer.post_attention_layernorm) for layer in model.layers)
    return [*(norm for pair in pairs for norm in pair), model.norm]


def _attend(layer: _Layer, queries: Tensor, pairs: Tensor, bias: Tensor) -> Tensor:
    """With one key head, the query heads are just more rows, and nothing need be repeated."""
    scores = torch.add(bias, queries.flatten(0, 1) @ pairs[0].T, alpha=queries.shape[-1] ** -0.5)
    return functional.linear((scores.softmax(-1) @ pairs[1]).view(len(queries), -1), layer.out)


def _feed_forward(layer: _Layer, hidden: Tensor) -> Tensor:
    gate, up = functional.linear(hidden, layer.gate_up).chunk(2, -1)
    return functional.linear(functional.gelu(gate, approximate="tanh") * up, layer.down)
