"""Writing that leaves either the whole result or nothing."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kemo_ros.errors import FileError


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kemo_ros"


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at; it becomes `target` only if the block succeeds."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=f".{target.name}.", dir=target.parent))
    except OSError as error:
        raise FileError(target, f"cannot be written: {error.strerror}") from error
    try:
        draft = scratch / (target.name or "draft")
        yield draft
        for path in (draft, *draft.rglob("*")):
            if path.is_file():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
        draft.replace(target)
    finally:
        shutil.rmtree(scratch)


def require_unused(folder: Path) -> None:
    """Refuse to put a result where something already is."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileError(folder, "already exists; choose a new folder")


def inside(root: Path, relative: str) -> Path:
    """Resolve a path that a file in `root` names. Links are allowed, since hub caches are made of them."""
    if Path(relative).is_absolute() or ".." in Path(relative).parts:
        raise FileError(root, f"the path '{relative}' leads outside this folder")
    return root / relative
