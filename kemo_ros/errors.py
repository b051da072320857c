"""The errors a user can act on. Commands print them as one line and exit 2."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class KemoError(Exception):
    """A mistake in what the user gave us; the message names the cause."""


class FileError(KemoError):
    """A file or folder that is missing, damaged or not what it should be."""

    def __init__(self, path: object, cause: object) -> None:
        super().__init__(f"{path}: {cause}")
        self._parts = (str(path), str(cause))

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        # Worker processes hand their errors back to the parent.
        return type(self), self._parts


def unknown(kind: str, name: str, valid: Iterable[str]) -> str:
    """Describe an unknown name, with the nearest valid one or else all of them."""
    choices = sorted(valid)
    nearest = difflib.get_close_matches(name, choices, n=1)
    if nearest:
        return f"unknown {kind} {name!r}; did you mean '{nearest[0]}'?"
    hint = f"choose from {', '.join(choices)}" if choices else "there are none"
    return f"unknown {kind} {name!r:.80}; {hint}"


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps imports that a plain install lacks."""
    try:
        yield
    except ModuleNotFoundError as error:
        how = f"run pip install '.[{extra}]' in the kemo_ros repository"
        raise KemoError(f"{error.name} is not installed; it comes with the '{extra}' extra: {how}") from error
