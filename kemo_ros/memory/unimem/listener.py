"""From the event head's probabilities to entries in memory."""

from dataclasses import dataclass
from typing import Generic

import numpy as np

from kemo_ros.events.detector import Frame
from kemo_ros.memory.method import Listener


@dataclass
class _Fired(Generic[Frame]):
    kind: int
    due_step: int
    frame: Frame | None = None


class Threshold(Listener[Frame]):
    """An event fires when it is likely enough and differs from the last. Its frame is the next plan's.

    It is then held back until its window has passed, as it was in training.
    """

    def __init__(self, threshold: float, window_steps: int) -> None:
        self._threshold, self._window_steps = threshold, window_steps
        self._fired: list[_Fired[Frame]] = []
        self._kind = self._step = -1

    def push(self, step: int, frame: Frame, events: np.ndarray) -> list[tuple[Frame, int]]:
        due: list[tuple[Frame, int]] = []
        next_step, self._step = 2 * step - self._step, step
        for fired in list(self._fired):
            fired.frame = frame if fired.frame is None else fired.frame
            if next_step >= fired.due_step:
                due.append((fired.frame, self._fired.pop(0).kind))
        named = events[:-1]
        if named.max(initial=0) > self._threshold and named.argmax() != self._kind:
            self._kind = int(named.argmax())
            self._fired.append(_Fired(self._kind, step + self._window_steps))
        return due
