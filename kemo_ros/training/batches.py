"""From a step's number to the tensors that this process computes on."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from kemo_ros.training.draw import Draw

# Arrays with a row per sample. A value may also be a list, such as of instructions, or another batch.
Batch = dict[str, Any]


def to_tensors(batch: Mapping[str, Any], device: torch.device | str = "cpu") -> Batch:
    """Arrays become tensors on `device`, and float32 if they are any kind of float."""
    tensors = dict(batch)
    for name, value in batch.items():
        if isinstance(value, Mapping):
            tensors[name] = to_tensors(value, device)
        elif isinstance(value, np.ndarray):
            tensor = torch.from_numpy(value).to(device)
            tensors[name] = tensor.float() if tensor.is_floating_point() else tensor
    return tensors


def prefetch(
    batch_of: Callable[[Draw], Batch], draws: Iterable[Draw], workers: int
) -> Generator[Batch, None, None]:
    """Each draw's batch, in order, made ahead of time by threads. With no workers, made when asked for."""
    if not workers:
        yield from map(batch_of, draws)
        return
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Batch]] = deque()
    try:
        for draw in draws:
            pending.append(pool.submit(batch_of, draw))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
