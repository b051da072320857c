"""Writing that leaves either the whole result or nothing."""

import errno
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kemo_ros.errors import FileError


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kemo_ros"


def expanded(path: Path) -> Path:
    """With `~` replaced. It raises ValueError, as a validator must."""
    try:
        return path.expanduser()
    except RuntimeError:
        raise ValueError(f"'{path}' names no user's home; yours starts with ~/") from None


def digest(*parts: object) -> str:
    """A short name for whatever depends on `parts`. Each must have a `repr` that shows all of it."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def make_folder(folder: Path) -> None:
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at; it becomes `target` only if the block succeeds."""
    place = Path(os.path.realpath(target))  # a link may lead to another disk, and "." has no name
    with _writing(target):
        place.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=f".{place.name}.", dir=place.parent))
    draft = scratch / place.name
    try:
        with _writing(target):
            draft.touch()
            usual_mode = draft.stat().st_mode
            draft.unlink()
        yield draft
        for path in (draft, *draft.rglob("*")):
            if path.is_file():
                if path.stat().st_mode != usual_mode:  # safetensors lets only the owner read its files
                    path.chmod(usual_mode)
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
    except BaseException as error:
        shutil.rmtree(scratch)
        if is_disk_full(error):
            raise FileError(target, "cannot be written: the disk is full") from error
        raise
    try:
        draft.replace(place)
    except OSError as error:
        raise FileError(target, f"cannot be written: {error.strerror}; the result is in {draft}") from error
    shutil.rmtree(scratch)


def require_unused(folder: Path) -> None:
    """Refuse to put a result where something already is."""
    with _writing(folder):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise FileError(folder, "already exists; choose a new folder")


@contextmanager
def resumable(out: Path, job: str) -> Iterator[Path]:
    """Yield `out / job` for one process's checkpoints. `out` must be unused, or left by the same job."""
    from filelock import FileLock, Timeout  # slow to import, and every node needs this module

    work = out / job
    lock = FileLock(work / "lock", blocking=False)
    with _writing(out):
        if not work.is_dir():
            require_unused(out)
        work.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout as error:
            raise FileError(out, f"another process is {job} into this folder") from error
    try:
        yield work
    finally:
        lock.release()


@contextmanager
def _writing(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(target, f"cannot be written: {error.strerror}") from error


def inside(root: Path, relative: str | Path) -> Path:
    """The path of a file that `root` should hold. Neither its name nor a link may lead outside."""
    parts = Path(relative).parts
    if Path(relative).anchor or ".." in parts:
        raise FileError(root, f"the path '{relative}' leads outside this folder")
    path = root / relative
    if any(place.is_symlink() for place in (path, *path.parents[: len(parts)][:-1])):
        target = Path(os.path.realpath(path))
        if not target.is_relative_to(_bounds(Path(os.path.realpath(root)))):
            cause = f"is a link to {target}, outside {root}; copy it in, or link the whole folder instead"
            raise FileError(path, cause)
    return path


def _bounds(root: Path) -> Path:
    """A hub download is CACHE/REPOSITORY/snapshots/REVISION, and is made of links into the cache."""
    for folder in root.parents:
        if folder.name == "snapshots" and folder.parent.name.startswith(("models--", "datasets--")):
            return folder.parent.parent
    return root


def hub_name(path: Path) -> str | None:
    """`owner/name`, if `path` reads like that and nothing is there."""
    name = path.as_posix()
    return (
        name if not os.path.lexists(path) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name, re.ASCII) else None
    )
