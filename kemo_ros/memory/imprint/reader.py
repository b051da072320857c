"""Embeds the streams, has an encoder turn them into memory tokens, and lets those steer the expert."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from kemo_ros.memory.imprint.decoder import PROGRESS_WEIGHT, Decoder
from kemo_ros.memory.imprint.full import FullAttention
from kemo_ros.memory.imprint.method import Imprint
from kemo_ros.memory.imprint.recurrent import Recurrent
from kemo_ros.memory.imprint.tapes import Tapes
from kemo_ros.memory.imprint.writer import STREAMS
from kemo_ros.memory.layers import ExpertAttention, mlp, silent
from kemo_ros.memory.reader import Host, Reader, Tensors

_ADAPTER_HEADS = 4


class ImprintReader(Reader):
    adapts: ClassVar[bool] = True

    def __init__(self, method: Imprint, width: int, cameras: int) -> None:
        super().__init__()
        self._method, size, frames = method, method.width, method.chunk_frames
        cells, joints = cameras * method.grid**2, len(method.centre)
        self._looks = cells * width

        def embedding(inputs: int) -> nn.Sequential:
            return nn.Sequential(mlp(inputs, 2 * size, size), nn.LayerNorm(size))

        self.from_looks, self.from_open = embedding(frames * width), embedding(width)
        self.from_state, self.from_action = embedding(joints), embedding(joints)
        # A token's place in its chunk gives both its type and its slot.
        self.places = nn.Parameter(0.5 * torch.randn(method.chunk_tokens(cameras), size))
        self.open_places = nn.Parameter(0.5 * torch.randn(frames - 1, cells, size))
        self.null = nn.Parameter(torch.randn(1, 1, size))
        self.queries = nn.Parameter(torch.randn(method.tokens, size))
        self.encoder = Recurrent(method) if method.encoder == "recurrent" else FullAttention(method)
        self.norm, self.to_progress = nn.LayerNorm(size), mlp(size, size, 1)

    def attach(self, host: Host) -> None:
        size, head_width = self._method.width, self._method.adapter_head_width
        self.film = nn.Sequential(
            nn.LayerNorm(host.instruction_width), silent(host.instruction_width, 2 * size)
        )
        self.expert = ExpertAttention(host, size, _ADAPTER_HEADS, head_width, 2 * host.expert_width)

    def write(self, arrays: Tensors) -> dict[str, Tensor]:
        return self.encoder.write(self._embedded(*(arrays[name] for name in STREAMS)), arrays)

    def recollect(self, history: Tensors) -> dict[str, Tensor]:
        tapes = Tapes(history, self._method.chunk_frames)
        memory, looks = (
            self.encoder.recollect(self._embedded(*map(tapes.chunks, STREAMS)), tapes),
            tapes.open("looks"),
        )
        past = (torch.arange(looks.shape[1], device=looks.device) < tapes.unfinished[:, None]).float()
        return memory | {"open": looks * past[..., None, None], "open_mask": past}

    def remembered(self, memory: Tensors, instruction: Tensor) -> Tensor:
        """The memory tokens, (batch, tokens, width)."""
        scale, shift = self.film(instruction.float())[:, None].float().chunk(2, -1)
        recent = self.from_open(memory["open"]).float() + self.open_places
        mask = memory["open_mask"][..., None].expand(recent.shape[:-1]).flatten(1)
        recent = torch.cat([recent.flatten(1, 2), self.null.expand(len(recent), -1, -1)], 1)
        mask = torch.cat([mask, torch.ones_like(mask[:, :1])], 1)
        return self.norm(self.encoder.read(self.queries * (1 + scale) + shift, memory, recent, mask))

    def progress(self, remembered: Tensor) -> Tensor:
        return self.to_progress(remembered.mean(1))[:, 0].float().sigmoid()

    def consult(self, tokens: Tensor, prepared: Tensors, instruction: Tensor) -> dict[str, Tensor]:
        remembered = self.remembered(prepared, instruction)
        # In stage 2 only the actions shape the memory, and the head that tells the progress follows it.
        return {"pairs": self.expert.project(remembered), "progress": self.progress(remembered.detach())}

    def adapt(self, features: Tensor, context: Tensors, layer: int) -> Tensor:
        scale, shift = self.expert(features, context["pairs"], layer).chunk(2, -1)
        return features * (1 + scale) + shift

    def report(self, summary: Tensor | None, context: Tensors) -> dict[str, Tensor]:
        return {"progress": context["progress"]}

    def loss(self, tokens: Tensor, known: Tensors) -> Tensor:
        return PROGRESS_WEIGHT * (known["progress"] - known["elapsed"]).square()

    def rehearsal(self) -> nn.Module:
        return Decoder(self._method, self._looks)

    def _embedded(self, looks: Tensor, state: Tensor, action: Tensor) -> Tensor:
        """Chunks (n, frames, ...) as tokens: action and state by turns, then each place's looks over time."""
        felt = torch.stack([self.from_action(action), self.from_state(state)], 2).flatten(1, 2)
        return torch.cat([felt, self.from_looks(looks.transpose(1, 2).flatten(2))], 1).float() + self.places


READER = ImprintReader
