"""UniMem's event head and temporal encoder, with stand-ins for a policy that lacks a transformer's parts."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from kemo_ros.errors import KemoError
from kemo_ros.memory.layers import mlp, pooled, silent
from kemo_ros.memory.method import BANK
from kemo_ros.memory.reader import Host, Reader, Tensors, Tower
from kemo_ros.memory.unimem.method import UniMem
from kemo_ros.memory.unimem.temporal import Layer, TemporalEncoder

_HEAD_WIDTH, _DROPOUT = 512, 0.1
_WIDTH, _HEADS, _LAYERS = 96, 4, 2  # of the stand-ins
_ORDERED = 3  # the newest phrases, whose order the stand-in for a language model sees


class _Phrases(nn.Module):
    """Reads how often each phrase is in the history, and which are the newest."""

    def __init__(self, kinds: int, outputs: int) -> None:
        super().__init__()
        self._kinds = max(kinds, 1)
        self.read = nn.Sequential(mlp((1 + _ORDERED) * self._kinds, 2 * _WIDTH, _WIDTH), nn.LayerNorm(_WIDTH))
        self.out = silent(_WIDTH, outputs)

    def forward(self, history: Tensor) -> Tensor:
        device, filled = history.device, (history > 0).float()
        which = (history[..., None] == torch.arange(1, self._kinds + 1, device=device)).float()
        ages = filled.sum(1, keepdim=True) - filled.cumsum(1)
        newest = (ages[:, None] == torch.arange(_ORDERED, device=device)[:, None]).float() @ which
        return self.out(self.read(torch.cat([which.sum(1), newest.flatten(1).float()], 1)))


class UniMemReader(Reader):
    takes_summary: ClassVar[bool] = True

    def __init__(self, method: UniMem, width: int, cameras: int) -> None:
        super().__init__()
        self._method, self._width, self._cameras = method, width, cameras
        self._tower: Tower | None = None  # the policy's, whose weights are not ours to store

    def attach(self, host: Host) -> None:
        method, kinds, self._tower = self._method, len(self._method.kinds()), host.tower
        self.head = nn.Sequential(
            *(nn.Linear(host.summary_width, _HEAD_WIDTH), nn.LayerNorm(_HEAD_WIDTH), nn.GELU()),
            *(nn.Linear(_HEAD_WIDTH, _HEAD_WIDTH), nn.GELU(), nn.Dropout(_DROPOUT)),
            nn.Linear(_HEAD_WIDTH, kinds + 1),
        )
        reads_phrases = method.history and not host.reads_text
        self.phrases = _Phrases(kinds, self._cameras * self._width) if reads_phrases else None
        if host.tower:
            if method.temporal_every > (count := len(host.tower.layers)):
                raise KemoError(
                    f"temporal_every is {method.temporal_every}, but the encoder's depth is {count}"
                )
            self._temporal = TemporalEncoder(host.tower.layers, method.temporal_every)
        elif method.keyframes:
            self.enter = nn.Sequential(nn.Linear(self._width, _WIDTH), nn.LayerNorm(_WIDTH))
            self.layers = nn.ModuleList(Layer(_WIDTH, _HEADS) for _ in range(_LAYERS))
            self.norm, self.out = nn.LayerNorm(_WIDTH), silent(method.grid**2 * _WIDTH, self._width)
            self._temporal = TemporalEncoder(list(self.layers), 1)

    def write(self, arrays: Tensors) -> dict[str, Tensor]:
        return {"cache": self._temporal.cache(self._patches(arrays[BANK]), arrays["mask"])}

    def recollect(self, history: Tensors) -> dict[str, Tensor]:
        return {**history, **(self.write(history) if self._method.keyframes else {})}

    def fuse(self, tokens: Tensor, prepared: Tensors) -> tuple[Tensor, dict[str, Tensor]]:
        if self._tower:
            tokens = self._temporal.present(self._patches(tokens), prepared["cache"], prepared["mask"])
            for part in self._tower.ending:
                tokens = part(tokens)
        elif self._method.keyframes:
            patches = self._patches(pooled(tokens, self._method.grid))
            read = self._temporal.present(patches, prepared["cache"], prepared["mask"])
            tokens = tokens + self.out(self.norm(read).flatten(2))[:, :, None]
        if self.phrases:
            tokens = tokens + self.phrases(prepared["history"]).unflatten(-1, (self._cameras, 1, -1))
        return tokens.float(), {}

    def report(self, summary: Tensor | None, context: Tensors) -> dict[str, Tensor]:
        assert summary is not None
        return {"events": self.head(summary.float()).float().softmax(-1)}

    def loss(self, tokens: Tensor, known: Tensors) -> Tensor:
        events, label = known["events"], known["label"]
        weights = torch.where(label == events.shape[1] - 1, self._method.null_weight, 1.0)
        return -self._method.event_weight * weights * (events.gather(1, label[:, None])[:, 0] + 1e-20).log()

    def _patches(self, tokens: Tensor) -> Tensor:
        if not self._tower:
            return self.enter(tokens).float()
        return tokens.to(self._tower.layers[0].layer_norm1.weight.dtype)


READER = UniMemReader
