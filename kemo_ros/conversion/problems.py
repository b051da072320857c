"""What a check finds, or a conversion changes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from kemo_ros.errors import KemoError


@dataclass(frozen=True)
class Problem:
    episode: int | None  # None if it concerns the whole dataset
    kind: str
    message: str

    def __str__(self) -> str:
        return f"{'dataset' if self.episode is None else f'episode {self.episode}'}: {self.message}"


@dataclass(frozen=True)
class Report:
    episodes: int
    frames: int
    problems: list[Problem]


@contextmanager
def noting(problems: list[Problem], episode: int | None, kind: str) -> Iterator[None]:
    """An error ends only this block, and becomes a problem."""
    try:
        yield
    except KemoError as error:
        problems.append(Problem(episode, kind, str(error)))
