"""Independent jobs across processes, with progress on standard error."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")


def run_all(
    job: Callable[[Item], Result], items: Sequence[Item], label: str, workers: int | None = None
) -> Iterator[Result]:
    """Yield `job(item)` in order. By default there is one worker per core."""
    workers = min(workers or os.cpu_count() or 1, len(items))
    if workers <= 1:
        yield from tqdm(map(job, items), label, len(items), disable=None)
        return
    # Forking would copy the parent's thread pools. Ctrl-C is the parent's to report.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, signal.signal, (signal.SIGINT, signal.SIG_IGN))
    try:
        yield from tqdm(pool.map(job, items), label, len(items), disable=None)
    finally:
        pool.shutdown(cancel_futures=True)
