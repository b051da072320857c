"""The full-attention encoder: it keeps each chunk's tokens, and reads them all again for every plan."""

import torch
from torch import Tensor, nn

from kemo_ros.memory.imprint.method import Imprint
from kemo_ros.memory.imprint.tapes import Tapes
from kemo_ros.memory.layers import Attention, sinusoid
from kemo_ros.memory.reader import Tensors


class _Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.across, self.among = Attention(width, heads), Attention(width, heads)
        self.feed = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.Tanh())

    def forward(self, queries: Tensor, streams: Tensor, mask: Tensor) -> Tensor:
        queries = self.across(queries, streams, mask)
        queries = self.among(queries, queries)
        return queries + self.feed(queries)


class FullAttention(nn.Module):
    def __init__(self, method: Imprint) -> None:
        super().__init__()
        self._max_chunks = method.max_chunks
        self.blocks = nn.ModuleList(_Block(method.width, method.heads) for _ in range(method.layers))

    def write(self, chunk: Tensor, state: Tensors) -> dict[str, Tensor]:
        mask = state["chunk_mask"]
        return {
            "chunks": torch.cat([state["chunks"][:, 1:], chunk[:, None]], 1),
            "chunk_mask": torch.cat([mask[:, 1:], torch.ones_like(mask[:, :1])], 1),
        }

    def recollect(self, chunks: Tensor, tapes: Tapes) -> dict[str, Tensor]:
        kept, mask = tapes.newest(chunks, min(self._max_chunks, tapes.length))
        return {"chunks": kept, "chunk_mask": mask}

    def read(self, queries: Tensor, memory: Tensors, recent: Tensor, recent_mask: Tensor) -> Tensor:
        chunks = memory["chunks"]
        ages = torch.arange(chunks.shape[1], 0, -1, device=chunks.device)
        streams = torch.cat([(chunks + sinusoid(ages, chunks.shape[-1])[:, None]).flatten(1, 2), recent], 1)
        mask = torch.cat(
            [memory["chunk_mask"][..., None].expand(chunks.shape[:3]).flatten(1), recent_mask], 1
        )
        for block in self.blocks:
            queries = block(queries, streams, mask)
        return queries
