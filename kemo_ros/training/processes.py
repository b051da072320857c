"""The processes of one run, as `accelerate launch` starts them. Without it there is one."""

import functools
import glob
import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from filelock import FileLock
from torch import distributed

from kemo_ros.errors import FileError
from kemo_ros.files import resumable, staged

_LONGEST_WAIT = timedelta(days=2)
_ALONE = ContextVar("alone", default=False)


@functools.cache
def _state() -> PartialState:
    state = PartialState(cpu=not torch.cuda.is_available())
    if not state.is_main_process:
        logging.getLogger("kemo_ros").setLevel(logging.ERROR)  # the main process says the same
    return state


def pick_device() -> torch.device:
    device = _state().device
    return device if device.type == "cuda" else torch.device("cpu")


def process_index() -> int:
    return 0 if _ALONE.get() else _state().process_index


def process_count() -> int:
    return 1 if _ALONE.get() else _state().num_processes


def is_main() -> bool:
    """Whether this is the process that writes files and prints."""
    return process_index() == 0


def total(values: Sequence[float]) -> list[float]:
    """Each value, summed over the processes."""
    if process_count() == 1:
        return list(values)
    summed = torch.tensor(values, dtype=torch.float64)
    distributed.all_reduce(summed, group=_patient_group())
    return summed.tolist()


@contextmanager
def alone() -> Iterator[None]:
    """Act as the only process, inside a program that runs its processes in its own way."""
    token = _ALONE.set(True)
    try:
        yield
    finally:
        _ALONE.reset(token)


@contextmanager
def main_first() -> Iterator[None]:
    """The others enter once the main process has left, and find the files that it wrote. Do not nest it."""
    total([0])  # all meet while none is busy, as the first meeting is not a patient one
    if not is_main():
        try:
            total([0])
        except RuntimeError:
            raise SystemExit(1) from None  # the main process has ended, and said why
    yield
    if is_main():
        total([0])


def make_once(path: Path, write: Callable[[Path], object]) -> None:
    """Unless `path` exists, the main process has `write` make it at the path that it is given.

    Other runs may share the folder: they wait for this one, and then use its result.
    """
    with main_first():
        if is_main() and not path.exists():
            try:
                lock = FileLock(f"{path}.lock").acquire()  # which makes the folder
            except OSError as error:
                raise FileError(path.parent, f"cannot be written: {error.strerror}") from error
            with lock:
                _remove_drafts(path.parent, glob.escape(path.name))
                if not path.exists():
                    with staged(path) as draft:
                        write(draft)


@contextmanager
def workplace(out: Path, job: str) -> Iterator[Path]:
    """`resumable`, held by the main process for them all."""
    with ExitStack() as stack:
        with main_first():
            if is_main():
                _remove_drafts(stack.enter_context(resumable(out, job)), "*")
        yield out / job


def _remove_drafts(folder: Path, pattern: str) -> None:
    """A kill in the middle of `staged` leaves one, which can be as large as a checkpoint."""
    for draft in folder.glob(f".{pattern}.*/"):
        shutil.rmtree(draft)


@functools.cache
def _patient_group() -> Any:
    """Filling a cache can take hours, and the GPUs' own group gives up after ten minutes."""
    return distributed.new_group(backend="gloo", timeout=_LONGEST_WAIT)
