"""The ordered bank of pooled tokens, which every method that stores frames builds on."""

import functools
import math
from collections.abc import Callable

import numpy as np

from kemo_ros.events.detector import Frame
from kemo_ros.memory.method import BANK, Recall, Writer


@functools.cache
def _pooling(side: int, grid: int) -> np.ndarray:
    shares = np.zeros((grid, side), np.float32)
    for cell in range(grid):
        first, last = cell * side // grid, -(-(cell + 1) * side // grid)
        shares[cell, first:last] = 1 / (last - first)
    return np.kron(shares, shares)


def pool_tokens(tokens: np.ndarray, grid: int) -> np.ndarray:
    """Average (..., side * side, width) down to (..., grid * grid, width), as adaptive pooling does."""
    return _pooling(math.isqrt(tokens.shape[-2]), grid) @ tokens


class Bank(Writer[Frame]):
    """Frames in time order, each encoded once. A subclass chooses which to keep; this one takes none.

    Its arrays are `bank` (cameras, slots, grid * grid, width) and `mask` (slots,). Unfilled slots
    repeat the newest frame and are 0 in the mask.
    """

    def __init__(
        self, encode: Callable[[Frame], np.ndarray], slots: int, grid: int, cameras: int, width: int
    ) -> None:
        self._encode, self._slots, self._grid = encode, slots, grid
        self._shape = (cameras, slots, grid * grid, width)
        self._kept: dict[int, np.ndarray] = {}  # by step, oldest first
        self._newest = -1
        self._publish()

    def _is_new(self, step: int) -> bool:
        """False for one delivered twice."""
        new, self._newest = step > self._newest, max(step, self._newest)
        return new

    def _pooled(self, frame: Frame) -> np.ndarray:
        return pool_tokens(self._encode(frame), self._grid)

    def _push(self, step: int, frame: Frame) -> None:
        """Keep `frame`, evicting the oldest if there is no room."""
        self._kept[step] = self._pooled(frame)
        if len(self._kept) > self._slots:
            del self._kept[next(iter(self._kept))]
        self._publish()

    def _arrays(self) -> dict[str, np.ndarray]:
        bank = np.zeros(self._shape, np.float32)
        for slot, pooled in enumerate(self._kept.values()):
            bank[:, slot] = pooled
        if filled := len(self._kept):
            bank[:, filled:] = bank[:, filled - 1, None]
        return {BANK: bank, "mask": (np.arange(self._slots) < filled).astype(np.float32)}

    def _publish(self) -> None:
        self.recall = Recall(tuple(self._kept), self._arrays())
