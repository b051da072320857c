"""The ordered bank of pooled keyframe tokens."""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from kemo_ros.events.detector import Frame
from kemo_ros.memory.method import Recall, Writer


def pool_tokens(tokens: np.ndarray, grid: int) -> np.ndarray:
    """Average (..., side * side, width) down to (..., grid * grid, width), as adaptive pooling does."""
    side = math.isqrt(tokens.shape[-2])
    shares = np.zeros((grid, side), np.float32)
    for cell in range(grid):
        first, last = cell * side // grid, -(-(cell + 1) * side // grid)
        shares[cell, first:last] = 1 / (last - first)
    return np.kron(shares, shares) @ tokens


class Bank(Writer[Frame]):
    """Keeps the newest keyframes in time order, each encoded once.

    Its arrays are `bank` (cameras, slots, grid * grid, width) and `mask` (slots,). Unfilled slots
    repeat the newest keyframe and are 0 in the mask.
    """

    def __init__(
        self, encode: Callable[[Frame], np.ndarray], slots: int, grid: int, cameras: int, width: int
    ) -> None:
        self._encode, self._slots, self._grid = encode, slots, grid
        self._kept: deque[tuple[int, np.ndarray]] = deque(maxlen=slots)
        bank = np.zeros((cameras, slots, grid * grid, width), np.float32)
        self.recall = Recall((), {"bank": bank, "mask": np.zeros(slots, np.float32)})

    def add(self, keyframe_id: int, frame: Frame, joints: np.ndarray | None = None) -> None:
        if self._kept and keyframe_id <= self._kept[-1][0]:
            return  # delivered twice
        self._kept.append((keyframe_id, pool_tokens(self._encode(frame), self._grid)))
        ids, pooled = zip(*self._kept, strict=True)
        bank = np.stack([*pooled, *[pooled[-1]] * (self._slots - len(ids))], axis=1, dtype=np.float32)
        mask = (np.arange(self._slots) < len(ids)).astype(np.float32)
        self.recall = Recall(ids, {"bank": bank, "mask": mask})
