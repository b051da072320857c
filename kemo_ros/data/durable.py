"""Changes to a folder that survive a power cut, in the order they were made."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kemo_ros.errors import FileError
from kemo_ros.files import is_disk_full


@contextmanager
def writing(root: Path) -> Iterator[None]:
    """Report a failed write as an error that names the dataset."""
    try:
        yield
    except OSError as error:
        cause = "the disk is full" if is_disk_full(error) else error.strerror or error
        raise FileError(root, f"cannot be written: {cause}; episodes saved before are intact") from error


def sync(path: Path) -> None:
    """Wait until the disk holds a file's contents, or a folder's list of names."""
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    if not folder.parent.is_dir():
        make_folder(folder.parent)
    folder.mkdir(exist_ok=True)
    sync(folder.parent)


def publish(root: Path, drafts: dict[str, Path]) -> None:
    """Move drafts to their paths in `root`, in order. Everything that needs disk space comes first."""
    for path, draft in drafts.items():
        sync(draft)
        (root / path).parent.mkdir(parents=True, exist_ok=True)
    # Also folders that were there already: a killed run may have made them.
    for folder in sorted({folder for path in drafts for folder in Path(path).parent.parents}):
        sync(root / folder)
    for path, draft in drafts.items():
        sync(draft.replace(root / path).parent)


def remove(path: Path) -> None:
    if path.exists():
        path.unlink()
        sync(path.parent)
