"""A vision transformer in which some layers also attend across frames, with the weights that they have."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from kemo_ros.memory.layers import attend, mlp, sinusoid


class TemporalEncoder:
    """Frames are (batch, cameras, frames, patches, width), oldest first. `mask` marks the filled slots."""

    def __init__(self, layers: Sequence[Any], every: int) -> None:
        self._layers, self._every = layers, every

    def cache(self, keyframes: Tensor, mask: Tensor) -> Tensor:
        """(batch, temporal layers, ...): their inputs, which no later frame can change."""
        count, inputs = mask.shape[1], []
        causal, times = mask.new_ones(count, count).tril(), _times(mask, keyframes)
        for number, layer in enumerate(self._layers, 1):
            if number % self._every == 0:
                inputs.append(keyframes)
                if number + self._every > len(self._layers):
                    break
                keyframes = keyframes + times
                keyframes = keyframes + _across_time(layer, keyframes, keyframes, causal)
            keyframes = _within_frames(layer, keyframes)
        return torch.stack(inputs, 1)

    def present(self, patches: Tensor, cache: Tensor, mask: Tensor) -> Tensor:
        """(batch, cameras, patches, width) in and out."""
        frame, times = patches[:, :, None], _times(mask, patches)
        seen = torch.cat([mask, torch.ones_like(mask[:, :1])], 1)[:, None, None, None, None]
        for number, layer in enumerate(self._layers, 1):
            if number % self._every == 0:
                frames = torch.cat([(cache[:, number // self._every - 1] + times).to(frame.dtype), frame], 2)
                frame = frame + _across_time(layer, frame, frames, seen)
            frame = _within_frames(layer, frame)
        return frame[:, :, 0]


def _times(mask: Tensor, like: Tensor) -> Tensor:
    ages = (mask.sum(1, keepdim=True) - mask.cumsum(1) + 1) * mask
    return sinusoid(ages, like.shape[-1])[:, None, :, None].to(like.dtype)


def _across_time(layer: Any, asking: Tensor, frames: Tensor, mask: Tensor) -> Tensor:
    """At each patch position."""
    parts = layer.self_attn
    asking, frames = (layer.layer_norm1(part).transpose(2, 3) for part in (asking, frames))
    read, _ = attend(parts.q_proj(asking), parts.k_proj(frames), parts.v_proj(frames), parts.num_heads, mask)
    return parts.out_proj(read).transpose(2, 3)


def _within_frames(layer: Any, frames: Tensor) -> Tensor:
    return layer(frames.flatten(0, 2), None).unflatten(0, frames.shape[:3])


class _Projections(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.num_heads = heads
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (nn.Linear(width, width) for _ in range(4))


class Layer(nn.Module):
    """SigLIP's, for a policy whose own encoder has no attention."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.layer_norm1, self.layer_norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.self_attn, self.mlp = _Projections(width, heads), mlp(width, 2 * width, width)

    def forward(self, patches: Tensor, _mask: None) -> Tensor:
        parts, normed = self.self_attn, self.layer_norm1(patches)
        read, _ = attend(parts.q_proj(normed), parts.k_proj(normed), parts.v_proj(normed), parts.num_heads)
        patches = patches + parts.out_proj(read)
        return patches + self.mlp(self.layer_norm2(patches))
