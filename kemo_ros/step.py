"""The step: one joint reading and one image per camera, on a fixed grid in capture time."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

NS_PER_S = 1_000_000_000
# Sources on the same grid round their stamps differently.
_GRID_TOLERANCE_NS = 500_000
_BUFFER_NS = 2 * NS_PER_S
JOINTS = "joint_states"


@dataclass(frozen=True)
class Step:
    index: int
    stamp_ns: int
    joints: np.ndarray  # (joints,)
    images: tuple[np.ndarray, ...]  # per camera: (size, size, 3) uint8 RGB


def step_time_ns(start_ns: int, index: int, rate_hz: float) -> int:
    return start_ns + round(index * NS_PER_S / rate_hz)


class StepSampler:
    """Turns streams that arrive at their own rates into steps.

    A step takes each stream's first sample captured at or after the step's time. That depends on
    stamps alone, so every process gets the same steps, and is known the moment the sample arrives.
    """

    def __init__(self, cameras: Sequence[str], rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self._streams: dict[str, deque[tuple[int, np.ndarray]]] = {
            name: deque() for name in (JOINTS, *cameras)
        }
        self._start_ns: int | None = None
        self._index = 0

    def start(self, start_ns: int) -> list[Step]:
        """Anchor step 0. Samples that arrived ahead of this news still count."""
        self._start_ns, self._index = start_ns, 0
        return self._complete_steps()

    def stop(self) -> None:
        self._start_ns = None

    def add(self, stream: str, stamp_ns: int, sample: np.ndarray) -> list[Step]:
        """Take one sample and return the steps it completes. Late and repeated samples are dropped."""
        samples = self._streams[stream]
        if samples and stamp_ns <= samples[-1][0]:
            return []
        samples.append((stamp_ns, sample))
        while stamp_ns - samples[0][0] > _BUFFER_NS:
            samples.popleft()
        return self._complete_steps()

    def _complete_steps(self) -> list[Step]:
        steps = []
        while self._start_ns is not None:
            time_ns = step_time_ns(self._start_ns, self._index, self._rate_hz)
            earliest_ns = time_ns - _GRID_TOLERANCE_NS
            if any(not samples or samples[-1][0] < earliest_ns for samples in self._streams.values()):
                break
            for samples in self._streams.values():
                while samples[0][0] < earliest_ns:
                    samples.popleft()
            joints, *images = (samples[0][1] for samples in self._streams.values())
            steps.append(Step(self._index, time_ns, joints, tuple(images)))
            self._index += 1
        return steps
