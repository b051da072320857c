"""The errors a user can act on. Commands print them as one line and exit 2."""

import difflib
from collections.abc import Iterable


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
    hint = f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(choices)}"
    return f"unknown {kind} '{name}'; {hint}"
