"""Whole episodes as one flat list of chunks, so that padding costs nothing."""

import torch
from torch import Tensor

from kemo_ros.memory.method import SEEN, TAPE
from kemo_ros.memory.reader import Tensors


class Tapes:
    """Its chunks are in order, tape after tape. `done` is how many each sample has seen to their end."""

    def __init__(self, history: Tensors, chunk_frames: int) -> None:
        self._history, self._frames = history, chunk_frames
        self.tape, seen = history[TAPE], history[SEEN]
        self.done, self.unfinished = seen // chunk_frames, seen % chunk_frames
        self.count, rows = history["looks"].shape[:2]
        if seen.is_cpu:
            needed = seen.new_ones(self.count).scatter_reduce(0, self.tape, self.done, "amax")
            self.length = int(needed.max())
            self._places = (torch.arange(self.length) < needed[:, None]).flatten().nonzero()[:, 0]
        else:  # a graph's shapes are fixed
            self.length = max(1, rows // chunk_frames)
            self._places = torch.arange(self.count * self.length, device=seen.device)

    def chunks(self, name: str) -> Tensor:
        """(chunks, frames, ...) of one stream."""
        return self._frames_of(name, self._places // self.length, self._places % self.length)

    def open(self, name: str) -> Tensor:
        """(batch, frames - 1, ...) of each sample's open chunk. Only the first `unfinished` are past."""
        return self._frames_of(name, self.tape, self.done)[:, :-1]

    def preceding(self, values: Tensor) -> Tensor:
        """For each chunk (chunks, ...), the value of the one before it; zero at a tape's start."""
        follows = (self._places % self.length > 0).view(-1, *[1] * (values.ndim - 1))
        return values.roll(1, 0) * follows

    def padded(self, values: Tensor) -> Tensor:
        """(chunks, ...) to (tapes, length, ...)."""
        room = values.new_zeros(self.count * self.length, *values.shape[1:])
        return room.index_copy(0, self._places, values).unflatten(0, (self.count, self.length))

    def flat(self, values: Tensor) -> Tensor:
        """The inverse of `padded`."""
        return values.flatten(0, 1).index_select(0, self._places)

    def newest(self, values: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """(batch, count, ...): each sample's last finished chunks, newest last; and which of them exist."""
        chunks = self.done[:, None] + torch.arange(-count, 0, device=values.device)
        places = self.tape[:, None] * self.length + chunks.clamp(min=0)
        picked = (
            self.padded(values).flatten(0, 1).index_select(0, places.flatten()).unflatten(0, places.shape)
        )
        exists = (chunks >= 0).to(values.dtype)
        return picked * exists.view(*exists.shape, *[1] * (values.ndim - 1)), exists

    def _frames_of(self, name: str, tapes: Tensor, chunks: Tensor) -> Tensor:
        rows = chunks[:, None] * self._frames + torch.arange(self._frames, device=chunks.device)
        return self._history[name][tapes[:, None], rows.clamp(max=self._history[name].shape[1] - 1)]
