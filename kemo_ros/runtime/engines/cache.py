"""Building things once, though several nodes ask at the same moment."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from kemo_ros.errors import FileError
from kemo_ros.files import cache_dir, digest, staged
from kemo_ros.runtime.engines.interface import Model

_log = logging.getLogger(__name__)


def folder_of(model: Model) -> Path:
    """Holds all that is cached about it."""
    return cache_dir() / "engines" / f"{model.name}-{digest(model.identity)}"


@contextmanager
def alone(folder: Path, job: str) -> Iterator[None]:
    """Wait for any other process that is doing `job` in `folder`. One that dies frees the lock."""
    lock = FileLock(folder / f"{job}.lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=3)
        except Timeout:
            _log.info("waiting for another process, which is %s in %s", job, folder)
            lock.acquire()
    except OSError as error:
        cause = f"cannot be written: {error.strerror}; point XDG_CACHE_HOME at a folder that can"
        raise FileError(folder, cause) from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def building(folder: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `folder` if the block succeeds. Call it while `alone`."""
    for abandoned in folder.parent.glob(f".{folder.name}.*"):  # by a build that was killed
        shutil.rmtree(abandoned)
    with staged(folder) as draft:
        draft.mkdir()
        yield draft
