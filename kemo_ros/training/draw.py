"""Randomness that belongs to a sample, not to the process that happens to compute it."""

import math

import numpy as np


class Draw:
    """Random values for some `rows` of one batch, with a row per sample.

    A sample's values depend only on `key`, its row and the order of the calls. So a batch is the same however
    it is split between processes or passes, as long as every part makes the same calls.
    """

    def __init__(self, key: tuple[int, ...], rows: range, held_out: bool = False) -> None:
        self.size, self.held_out = len(rows), held_out
        self._key, self._rows, self._calls = (*key, held_out), rows, 0

    def uniform(self, *shape: int) -> np.ndarray:
        """(size, *shape) float64, in [0, 1)."""
        bits = np.random.PCG64(self._next_key())
        bits.advance(self._rows.start * math.prod(shape))  # each value takes one word
        return np.random.Generator(bits).random((self.size, *shape))

    def integers(self, high: int | np.ndarray, *shape: int) -> np.ndarray:
        """(size, *shape), from 0 to below `high`."""
        return (self.uniform(*shape) * high).astype(np.int64)

    def normal(self, *shape: int) -> np.ndarray:
        """(size, *shape) float32. By Box and Muller, as NumPy's own way takes a varying number of words."""
        count = math.prod(shape)
        pairs = (1 - self.uniform(2, -(-count // 2))).astype(np.float32)
        radius, angle = np.sqrt(-2 * np.log(pairs[:, 0])), 2 * math.pi * pairs[:, 1]
        values = np.concatenate([radius * np.cos(angle), radius * np.sin(angle)], 1)
        return values[:, :count].reshape(self.size, *shape)

    def grouped(self, together: int) -> tuple["Draw", np.ndarray]:
        """A draw with a row for every `together` of the batch's, and which of them each sample shares."""
        groups = np.array(self._rows) // together
        shared = Draw(tuple(self._next_key()), range(groups[0], groups[-1] + 1), self.held_out)
        return shared, groups - groups[0]

    def generators(self) -> list[np.random.Generator]:
        """One for each sample, for anything else."""
        key = self._next_key()
        return [np.random.default_rng([*key, row]) for row in self._rows]

    @property
    def seed(self) -> int:
        """For what only a whole pass can draw, such as torch's dropout."""
        return int(np.random.SeedSequence([*self._key, 0, self._rows.start]).generate_state(1)[0])

    def _next_key(self) -> list[int]:
        self._calls += 1
        return [*self._key, self._calls]
