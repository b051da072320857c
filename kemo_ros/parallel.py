"""Independent jobs across processes, with progress on standard error."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from tqdm import tqdm

from kemo_ros.errors import KemoError


def run_all[Item, Result](
    job: Callable[[Item], Result], items: Sequence[Item], label: str, workers: int | None = None
) -> Generator[Result, None, None]:
    """Yield `job(item)` in order. By default there is one worker per core. Closing this stops them."""
    workers = min(workers or usable_cores(), len(items))
    results = _in_processes(job, items, workers) if workers > 1 else map(job, items)
    yield from tqdm(results, label, len(items), disable=None)


def usable_cores() -> int:
    # A cluster job or `taskset` may have few of the machine's cores.
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def in_order[Item, Result](
    pool: Executor, job: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Generator[Result, None, None]:
    """Like `pool.map`, but never more than `ahead` results wait in memory. It shuts the pool down."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(job, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _in_processes[Item, Result](
    job: Callable[[Item], Result], items: Sequence[Item], workers: int
) -> Iterator[Result]:
    # Forking would copy the parent's thread pools.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _follow_parent)
    try:
        yield from in_order(pool, job, items, 4 * workers)
    except BrokenProcessPool as error:
        raise KemoError("a worker process died, perhaps for lack of memory") from error


def _follow_parent() -> None:
    """Ctrl-C is the parent's to report. If it is killed, a worker would wait for jobs for ever."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent is not None

    def leave() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=leave, daemon=True).start()
