"""The history's phrases, the newest events' frames, and the encoder's cache of those."""

from collections.abc import Callable

import numpy as np

from kemo_ros.events.detector import Frame
from kemo_ros.memory.bank import Bank
from kemo_ros.memory.method import BANK, Recall, Write, Writer


class Chronicle(Bank[Frame]):
    """Adds `history`: the newest events' kinds plus one, oldest first, and then zeros.

    With no `slots` or no `phrases`, it leaves the arrays of that half out.
    """

    def __init__(
        self,
        encode: Callable[[Frame], np.ndarray],
        slots: int,
        phrases: int,
        grid: int,
        cameras: int,
        width: int,
    ) -> None:
        self._phrases, self._kinds = phrases, list[int]()
        super().__init__(encode, slots, grid, cameras, width)

    def hear(self, step: int, frame: Frame, kind: int) -> None:
        # A listener that was restarted does not know what it last reported.
        if not self._is_new(step) or self._kinds[-1:] == [kind]:
            return
        self._kinds = [*self._kinds, kind][-max(self._phrases, 1) :]
        if self._slots:
            self._push(step, frame)
        else:
            self._publish()

    def unwritten(self) -> dict[str, np.ndarray]:
        return super()._arrays() if self._slots else {}

    def with_weights(self, write: Write) -> Writer[Frame]:
        return Cached(self, write) if self._slots else self

    def _arrays(self) -> dict[str, np.ndarray]:
        if not self._phrases:
            return self.unwritten()
        history = np.zeros(self._phrases, np.float32)
        history[: len(self._kinds)] = np.add(self._kinds, 1)
        return self.unwritten() | {"history": history}


class Cached(Writer[Frame]):
    """Has the `cache` of each temporal layer's inputs in place of the bank. Only an event changes it."""

    def __init__(self, chronicle: Chronicle[Frame], write: Write) -> None:
        self._chronicle, self._write = chronicle, write
        self._publish()

    def hear(self, step: int, frame: Frame, kind: int) -> None:
        before = self._chronicle.recall
        self._chronicle.hear(step, frame, kind)
        if self._chronicle.recall is not before:
            self._publish()

    def _publish(self) -> None:
        plain = self._chronicle.recall
        arrays = dict(plain.arrays)
        cache = self._write({BANK: arrays.pop(BANK), "mask": arrays["mask"]})
        self.recall = Recall(plain.keyframe_ids, arrays | cache)
