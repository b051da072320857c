"""The step: one sample from every stream, on a fixed grid in capture time."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

NS_PER_S = 1_000_000_000
JOINTS = "/joints"  # no camera can have these names
COMMANDS = "/commands"
# Sources on the same grid round their stamps differently.
_ROUNDING_NS = 500_000
# Over half a period, so that a camera whose frames straddle the grid is not dropped and doubled in turn.
_FRAME_REACH_PERIODS = 0.75
# A stream this far behind the others is silent, and steps go on without it.
_PATIENCE_NS = NS_PER_S
_BUFFER_NS = 2 * NS_PER_S


@dataclass(frozen=True)
class Sample:
    stamp_ns: int
    value: np.ndarray


@dataclass(frozen=True)
class Step:
    index: int
    stamp_ns: int
    samples: dict[str, Sample]

    @property
    def joints(self) -> np.ndarray:
        return self.samples[JOINTS].value

    @property
    def frames(self) -> list[Sample]:
        return [sample for name, sample in self.samples.items() if name not in (JOINTS, COMMANDS)]

    @property
    def images(self) -> list[np.ndarray]:
        """Per camera: (height, width, 3) uint8 RGB."""
        return [frame.value for frame in self.frames]

    @property
    def oldest_s(self) -> float:
        """How long before the step its oldest sample was captured."""
        return (self.stamp_ns - min(sample.stamp_ns for sample in self.samples.values())) / NS_PER_S


def step_time_ns(start_ns: int, index: int, rate_hz: float) -> int:
    return start_ns + round(index * NS_PER_S / rate_hz)


class _Stream:
    def __init__(self, early_ns: int, late_ns: int, half_period_ns: int) -> None:
        self._early_ns, self._late_ns, self._half_period_ns = early_ns, late_ns, half_period_ns
        self._unused: deque[Sample] = deque()
        self._past: Sample | None = None
        self.newest_ns = -1

    def add(self, sample: Sample) -> None:
        self._unused.append(sample)
        self.newest_ns = sample.stamp_ns
        self._skip_to(sample.stamp_ns - _BUFFER_NS)

    def reaches(self, time_ns: int, first: bool) -> bool:
        """The first step takes the nearest frame, so that the rest do not all lag by most of a period."""
        self._skip_to(time_ns - (min(self._early_ns, self._half_period_ns) if first else self._early_ns))
        return bool(self._unused)

    def take(self, time_ns: int) -> Sample:
        if self._unused and self._unused[0].stamp_ns <= time_ns + self._late_ns:
            self._past = self._unused.popleft()
        return self._past or self._unused[0]

    def _skip_to(self, earliest_ns: int) -> None:
        while self._unused and self._unused[0].stamp_ns < earliest_ns:
            self._past = self._unused.popleft()


class StepSampler:
    """Turns streams that arrive at their own rates into steps.

    A step takes the first joints captured at or after its time, and each camera's next unused frame near
    it. Where there is none, the one before is repeated, with its old stamp. The choice depends on stamps
    alone, so every process gets the same steps.
    """

    def __init__(self, streams: Sequence[str], rate_hz: float) -> None:
        self._rate_hz = rate_hz
        reach_ns = round(_FRAME_REACH_PERIODS * NS_PER_S / rate_hz)
        half_period_ns = round(NS_PER_S / rate_hz / 2)
        self._streams = {
            name: _Stream(_ROUNDING_NS if name in (JOINTS, COMMANDS) else reach_ns, reach_ns, half_period_ns)
            for name in streams
        }
        self._start_ns: int | None = None
        self._index, self._rejoining = 0, False

    def start(self, start_ns: int, rejoining: bool = False) -> list[Step]:
        """Anchor step 0. Samples that arrived ahead of this news still count.

        A process that is `rejoining` an episode skips the steps that it has no samples for.
        """
        self._start_ns, self._index, self._rejoining = start_ns, 0, rejoining
        return self._complete_steps()

    def stop(self) -> None:
        self._start_ns = None

    def add(self, name: str, stamp_ns: int, value: np.ndarray) -> list[Step]:
        """Take one sample and return the steps it completes. Late and repeated samples are dropped."""
        stream = self._streams[name]
        if stamp_ns <= stream.newest_ns:
            return []
        stream.add(Sample(stamp_ns, value))
        return self._complete_steps()

    def _complete_steps(self) -> list[Step]:
        steps: list[Step] = []
        streams = self._streams.values()
        while self._start_ns is not None and all(stream.newest_ns >= 0 for stream in streams):
            if self._rejoining:
                newest_s = (max(stream.newest_ns for stream in streams) - self._start_ns) / NS_PER_S
                self._index, self._rejoining = max(0, math.ceil(newest_s * self._rate_hz)), False
            time_ns = step_time_ns(self._start_ns, self._index, self._rate_hz)
            waiting = sum(not stream.reaches(time_ns, self._index == 0) for stream in streams)
            if waiting and self._streams[JOINTS].newest_ns < time_ns + _PATIENCE_NS:
                break
            samples = {name: stream.take(time_ns) for name, stream in self._streams.items()}
            steps.append(Step(self._index, time_ns, samples))
            self._index += 1
        return steps
