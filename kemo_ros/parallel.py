"""Independent jobs across processes, with progress on standard error."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from tqdm import tqdm

from kemo_ros.errors import KemoError

Item = TypeVar("Item")
Result = TypeVar("Result")


def run_all(
    job: Callable[[Item], Result], items: Sequence[Item], label: str, workers: int | None = None
) -> Generator[Result, None, None]:
    """Yield `job(item)` in order. By default there is one worker per core. Closing this stops them."""
    workers = min(workers or usable_cores(), len(items))
    results = _in_processes(job, items, workers) if workers > 1 else map(job, items)
    yield from tqdm(results, label, len(items), disable=None)


def usable_cores() -> int:
    # A cluster job or `taskset` may have few of the machine's cores.
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _in_processes(job: Callable[[Item], Result], items: Sequence[Item], workers: int) -> Iterator[Result]:
    # Forking would copy the parent's thread pools.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _follow_parent)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(job, item))
            if len(pending) > 4 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenProcessPool as error:
        raise KemoError("a worker process died, perhaps for lack of memory") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Ctrl-C is the parent's to report. If it is killed, a worker would wait for jobs for ever."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent is not None

    def leave() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=leave, daemon=True).start()
