"""From a step's number to the tensors that this process computes on."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, default_collate

from kemo_ros.errors import KemoError
from kemo_ros.parallel import in_order
from kemo_ros.training.draw import Draw
from kemo_ros.training.processes import pick_device

# Arrays with a row per sample. A value may also be a list, such as of instructions, or another batch.
Batch = dict[str, Any]

_MAX_FORKS = 14
_BATCHES_TOGETHER = 4  # handing over a tensor takes half a millisecond, whatever its size


def to_tensors(batch: Mapping[str, Any], device: torch.device | str = "cpu") -> Batch:
    """Arrays become tensors on `device`, and float32 if they are any kind of float."""
    tensors = dict(batch)
    for name, value in batch.items():
        if isinstance(value, Mapping):
            tensors[name] = to_tensors(value, device)
        elif isinstance(value, np.ndarray | Tensor):
            tensor = torch.as_tensor(value).to(device)
            tensors[name] = tensor.float() if tensor.is_floating_point() else tensor
    return tensors


def prefetch(
    batch_of: Callable[[Draw], Batch], draws: Iterable[Draw], workers: int
) -> Generator[Batch, None, None]:
    """Each draw's batch, in order, made ahead of time by threads. With no workers, made when asked for."""
    yield from (
        in_order(ThreadPoolExecutor(workers), batch_of, draws, 2 * workers)
        if workers
        else map(batch_of, draws)
    )


def prefetch_flat(
    batch_of: Callable[[Draw], Batch], draws: Sequence[Draw], workers: int
) -> Generator[Batch, None, None]:
    """By forks, for a GPU that is faster than Python. It keeps only arrays, named like `memory/bank`."""

    def stacked(start: int) -> Batch:
        return default_collate([_flat(batch_of(draw)) for draw in draws[start : start + _BATCHES_TOGETHER]])

    for group in forked(stacked, range(0, len(draws), _BATCHES_TOGETHER), workers):
        for tensors in zip(*group.values(), strict=True):
            yield dict(zip(group, tensors, strict=True))


def nested(flat: Mapping[str, Tensor]) -> Batch:
    batch: Batch = {"memory": {}}
    for path, tensor in flat.items():
        outer, _, name = path.rpartition("/")
        (batch.setdefault(outer, {}) if outer else batch)[name] = tensor
    return batch


def spare_cores() -> int:
    """For forks that feed a GPU. On a CPU no core is idle."""
    return min(torch.get_num_threads(), _MAX_FORKS) if pick_device().type == "cuda" else 0


def forked[Item](
    job: Callable[[Item], Any], items: Sequence[Item], workers: int
) -> Generator[Any, None, None]:
    """Each item's result, in order, with its arrays as tensors. `job` may not use the GPU."""
    loader = DataLoader(
        _Jobs(job, items),
        batch_size=None,
        num_workers=workers,
        multiprocessing_context="fork",
        pin_memory=torch.cuda.is_available(),
    )
    for result in loader:
        if isinstance(result, KemoError):
            raise result
        yield result


class _Jobs(Dataset):
    def __init__(self, job: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self._job, self._items = job, items

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> Any:
        try:
            return self._job(self._items[index])
        except KemoError as error:  # torch would bury its message in a traceback
            return error


def _flat(batch: Batch) -> dict[str, np.ndarray]:
    flat = {name: value for name, value in batch.items() if isinstance(value, np.ndarray)}
    for outer, inner in batch.items():
        if isinstance(inner, Mapping):
            flat |= {f"{outer}/{name}": value for name, value in inner.items()}
    return flat
