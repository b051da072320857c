"""An operator's score for one run on a real robot."""

from collections.abc import Sequence

from kemo_ros.errors import KemoError

MAX_STAGES = 100


def parse_stages(text: str) -> tuple[str, ...]:
    """From names between commas, or from how many there are."""
    count = int(text) if text.strip().isdecimal() else text.count(",") + 1
    if not 0 < count <= MAX_STAGES:
        raise KemoError(f"stages: a task has from 1 to {MAX_STAGES}, not {count}")
    if text.strip().isdecimal():
        return tuple(f"stage {number + 1}" for number in range(count))
    names = tuple(name.strip() for name in text.split(","))
    if not all(names):
        raise KemoError(f"stages: name {names.index('') + 1} is empty")
    return names


class Scorecard:
    """As in simulation, stages count in order until the first error."""

    def __init__(self, stage_names: Sequence[str]) -> None:
        self.stage_names = stage_names
        self.stages = 0
        self.failure = ""
        self.void = False  # such as a false start: it is left out of the report

    @property
    def success(self) -> bool:
        return self.stages == len(self.stage_names)

    @property
    def touched(self) -> bool:
        return bool(self.stages or self.failure)

    @property
    def state(self) -> str:
        if self.void:
            return "void: this run will not be counted"
        done = f"{self.stages} of {len(self.stage_names)} stages"
        if self.success or self.failure:
            return f"{done}: {self.failure or 'success'}"
        return f"{done}; due: {self.stage_names[self.stages]}"

    def mark(self, request: str) -> None:
        """`passed`, `failed`, `undo` or `void`."""
        if request == "void" or (request == "undo" and self.void):
            self.void = not self.void
        elif request == "undo":
            self.stages, self.failure = max(self.stages - (not self.failure), 0), ""
        elif request == "failed":
            self.fail("the operator saw an error")
        elif not (self.success or self.failure):
            self.stages += 1

    def fail(self, cause: str) -> None:
        if not (self.success or self.failure):
            self.failure = cause
