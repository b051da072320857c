"""Stage 1: from the memory's tokens alone, reconstruct past steps and tell the progress."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from kemo_ros.memory.imprint.method import Imprint
from kemo_ros.memory.imprint.writer import STREAMS
from kemo_ros.memory.layers import Attention, mlp, sinusoid
from kemo_ros.memory.method import SEEN, TAPE

PROGRESS_WEIGHT = 0.5
_WEIGHTS = (1.0, 0.5, 0.5)  # of STREAMS
_PROBES, _BLOCKS = 16, 2


class Decoder(nn.Module):
    def __init__(self, method: Imprint, looks: int) -> None:
        super().__init__()
        width, joints = method.width, len(method.centre)
        self._width, self._sizes = width, (looks, joints, joints)
        self.ask = mlp(2 * width, 2 * width, width)
        self.attentions = nn.ModuleList(Attention(width, method.heads) for _ in range(_BLOCKS))
        self.feeds = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), mlp(width, 2 * width, width)) for _ in range(_BLOCKS)
        )
        self.answer = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, sum(self._sizes)))

    def forward(self, reader: Any, batch: Mapping[str, Any]) -> Tensor:
        history, instruction = batch["memory"], batch["instruction"]
        memory, seen = reader.remembered(reader.recollect(history), instruction), history[SEEN][:, None]
        rows = (torch.rand(len(seen), _PROBES, device=seen.device) * seen).long()
        asked = self.ask(torch.cat([sinusoid(when, self._width) for when in (rows, seen - rows)], -1)).float()
        for attention, feed in zip(self.attentions, self.feeds, strict=True):
            asked = attention(asked, memory)
            asked = asked + feed(asked)
        looks, *others = (history[name][history[TAPE][:, None], rows].flatten(2) for name in STREAMS)
        truths = (functional.layer_norm(looks, looks.shape[-1:]), *others)  # encoders differ in scale
        answers = self.answer(asked).float().split(self._sizes, -1)
        errors = sum(
            weight * (answer - truth).square().mean((1, 2))
            for weight, answer, truth in zip(_WEIGHTS, answers, truths, strict=True)
        )
        return (
            errors * (seen[:, 0] > 0) + PROGRESS_WEIGHT * (reader.progress(memory) - history["elapsed"]) ** 2
        )
