"""How firmly a new chunk is tied to the rows left over from the last one."""

import numpy as np


def prefix_of(leftover: np.ndarray, delay_steps: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The leftover as (rows, joints), padded by holding, and a weight per row.

    Weights are 1 on the rows that play during inference, then decay to 0 where the leftover ends, on the
    exponential schedule of real-time chunking (Black et al., 2025).
    """
    known, row = min(len(leftover), rows), np.arange(rows)
    committed = min(delay_steps, known)
    share = np.clip((known - row) / (known - committed + 1), 0, 1)
    weights = share * np.expm1(share) / np.expm1(1.0)
    return leftover[np.minimum(row, known - 1)], weights.astype(np.float32)
