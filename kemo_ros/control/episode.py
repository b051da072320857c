"""What the graph is doing: the state that the supervisor owns and every node acts on."""

from dataclasses import dataclass
from enum import IntEnum


class Phase(IntEnum):
    WAITING = 0
    RUNNING = 1
    STOPPED = 2
    HOMING = 3
    ESTOP = 4


class Verdict(IntEnum):
    UNDECIDED = 0
    KEEP = 1
    DROP = 2


@dataclass(frozen=True)
class Episode:
    """The fields are those of Episode.msg."""

    id: int = 0
    index: int = 0
    revision: int = 0
    phase: Phase = Phase.WAITING
    teleop: bool = False
    instruction: str = ""
    start_ns: int = 0
    verdict: Verdict = Verdict.UNDECIDED
    last: bool = False
    problem: str = ""

    @property
    def open(self) -> bool:
        """Begun and not yet over, though it may be stopped."""
        return bool(self.start_ns) and not self.verdict

    @property
    def moving(self) -> bool:
        return self.teleop or self.phase in (Phase.RUNNING, Phase.HOMING)
