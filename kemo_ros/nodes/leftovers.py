"""Frees the shared memory of killed nodes, 32 MB each, by the rule of `fastdds shm clean`."""

import time
from contextlib import suppress
from pathlib import Path

_FOLDER = Path("/dev/shm")
_LOCK = "_el"  # beside each segment and port, and held for as long as its process lives
_OPENING_S = 10.0  # a listener takes its lock well within this


def free_shared_memory() -> None:
    import fcntl  # which Windows lacks, and its users must get as far as a message

    for lock in _FOLDER.glob(f"fastrtps_*{_LOCK}"):
        name = lock.name.removesuffix(_LOCK)
        with suppress(OSError), lock.open("rb") as file:  # it is in use, or another user's
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for path in (_FOLDER / name, _FOLDER / f"sem.{name}_mutex", lock):
                path.unlink(missing_ok=True)
    # A writer that has not yet missed a dead listener makes its port again, with no lock.
    for port in _FOLDER.glob("fastrtps_port[23][0-9][0-9][0-9][13579]"):
        with suppress(OSError):
            if time.time() - port.stat().st_mtime > _OPENING_S and not any(_FOLDER.glob(f"{port.name}_?l")):
                port.unlink()
                (_FOLDER / f"sem.{port.name}_mutex").unlink()
