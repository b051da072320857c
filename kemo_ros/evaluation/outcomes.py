"""What came of each run, and the file that keeps it."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, Self

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, model_validator

from kemo_ros.errors import FileError
from kemo_ros.files import resumable, staged
from kemo_ros.settings import Settings, describe

RESULTS = "results.jsonl"
_JOB = "evaluating"
_HEADER = {"format": "kemo_ros results", "format_version": 1}


class Setup(Settings):
    """All that a score depends on, the seed aside. Runs are pooled only if they share it."""

    model: str  # a name, for people
    model_digest: str
    task: str
    task_digest: str = ""
    stage_names: tuple[str, ...] = Field(min_length=1)
    group: str = ""  # the tasks of a group are averaged
    disturbance: str = ""
    played: Literal["lockstep", "live", "real"] = "lockstep"
    stream: int = 0
    engine: str = "auto"
    delay_s: NonNegativeFloat = 0.0

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:8]


class Outcome(Settings):
    setup: Setup
    seed: NonNegativeInt  # on a real robot, the trial's number
    stages: NonNegativeInt  # completed in order, before the first error
    failure: str = ""
    duration_s: NonNegativeFloat = 0.0
    keyframes: NonNegativeInt = 0

    @model_validator(mode="after")
    def _check_stages(self) -> Self:
        if self.stages > len(self.setup.stage_names):
            raise ValueError(f"{self.stages} stages are done, of {len(self.setup.stage_names)}")
        return self

    @property
    def success(self) -> bool:
        return self.stages == len(self.setup.stage_names)

    @property
    def stage_rate(self) -> float:
        return self.stages / len(self.setup.stage_names)

    @property
    def failed_stage(self) -> str:
        """The stage that was due when it first went wrong."""
        return "" if self.success else self.setup.stage_names[self.stages]


class Results:
    """Every outcome so far, by setup and seed. With a `path`, each is on disk before `add` returns."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self.outcomes: dict[tuple[Setup, int], Outcome] = {}
        if path and path.exists():
            self._read(path)
        elif path:
            with staged(path) as draft:
                draft.write_text(json.dumps(_HEADER) + "\n")

    def add(self, outcome: Outcome) -> None:
        self.outcomes[outcome.setup, outcome.seed] = outcome
        if self._path:
            _append(self._path, outcome.model_dump_json().encode() + b"\n")

    def _read(self, path: Path) -> None:
        try:
            header, *lines = path.read_bytes().split(b"\n")
        except OSError as error:
            raise FileError(path, error.strerror) from error
        _check_header(path, header)
        for number, line in enumerate(lines, 2):
            try:
                if line.strip():
                    outcome = Outcome.model_validate(json.loads(line))
                    self.outcomes[outcome.setup, outcome.seed] = outcome
            except pydantic.ValidationError as error:
                raise FileError(path, f"line {number}: {describe(error)}") from error
            except (ValueError, RecursionError) as error:
                if number <= len(lines):
                    raise FileError(path, f"line {number} is not JSON") from error
                # The last line, cut short by a crash. Its run is played again.
                os.truncate(path, path.stat().st_size - len(line))
                return
        if not lines or lines[-1]:
            _append(path, b"\n")  # an editor took the last one


@contextmanager
def open_results(folder: Path | None) -> Iterator[Results]:
    """For this process alone. `folder` must be unused, or hold earlier results."""
    if folder is None:
        yield Results()
        return
    if (folder / RESULTS).is_file():
        with suppress(OSError):  # `resumable` says why
            (folder / _JOB).mkdir(exist_ok=True)  # a copy may have left this behind
    with resumable(folder, _JOB):
        yield Results(folder / RESULTS)


def _check_header(path: Path, line: bytes) -> None:
    try:
        header = json.loads(line)
        ours, version = header["format"] == _HEADER["format"], header["format_version"]
    except (ValueError, TypeError, KeyError, RecursionError):
        ours = False
    if not ours:
        raise FileError(path, "is not a results file of kemo_ros")
    if version != _HEADER["format_version"]:
        raise FileError(path, f"format {version} is not one this release reads; upgrade kemo_ros")


def _append(path: Path, data: bytes) -> None:
    try:
        with path.open("ab") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise FileError(path, f"cannot be written: {error.strerror}") from error
