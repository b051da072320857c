"""The three streams, and their folding into the encoder's state a chunk at a time."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from kemo_ros.events.detector import Frame
from kemo_ros.memory.bank import pool_tokens
from kemo_ros.memory.method import Recall, Write, Writer

if TYPE_CHECKING:
    from kemo_ros.memory.imprint.method import Imprint

STREAMS = ("looks", "state", "action")
_MAX_SPREADS = 10.0


class Streams(Writer[Frame]):
    """Holds the newest step alone: `looks` (tokens, width), `state`, and the `action` that led to it."""

    def __init__(
        self, encode: Callable[[Frame], np.ndarray], method: "Imprint", cameras: int, width: int
    ) -> None:
        self._encode, self._method, self._cameras = encode, method, cameras
        self._action = self._no_action = np.zeros(len(method.centre), np.float32)
        looks = np.zeros((cameras * method.grid**2, width), np.float32)
        self.recall = Recall((), {"looks": looks, "state": self._action, "action": self._action})

    def executed(self, action: np.ndarray) -> None:
        self._action = self._scaled(action)

    def observe(self, step: int, frame: Frame, joints: np.ndarray) -> None:
        action, self._action = self._action, self._no_action
        if step > max(self.recall.keyframe_ids, default=-1):
            looks = np.concatenate(pool_tokens(self._encode(frame), self._method.grid), dtype=np.float32)
            self.recall = Recall((step,), {"looks": looks, "state": self._scaled(joints), "action": action})

    def unwritten(self) -> dict[str, np.ndarray]:
        shapes = self._method.state_shapes(self._cameras)
        shapes |= {name: (self._method.chunk_frames, *row.shape) for name, row in self.recall.arrays.items()}
        return {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}

    def with_weights(self, write: Write) -> Writer[Frame]:
        return Folded(self, write)

    def _scaled(self, joints: np.ndarray) -> np.ndarray:
        if not self._method.centre:
            return self._no_action
        scaled = (joints - self._method.centre) / self._method.spread
        return scaled.clip(-_MAX_SPREADS, _MAX_SPREADS).astype(np.float32)


class Folded(Writer[Frame]):
    """Its arrays are the encoder's state, and the unfinished chunk's looks as `open` and `open_mask`."""

    def __init__(self, streams: Streams[Frame], write: Write) -> None:
        self._streams, self._write, self._state = streams, write, streams.unwritten()
        self._chunk_shape = self._state["looks"].shape
        for name in STREAMS:
            del self._state[name]
        self._open: list[Recall] = []
        self._publish()

    def executed(self, action: np.ndarray) -> None:
        self._streams.executed(action)

    def observe(self, step: int, frame: Frame, joints: np.ndarray) -> None:
        before = self._streams.recall
        self._streams.observe(step, frame, joints)
        if self._streams.recall is before:
            return
        self._open.append(self._streams.recall)
        if len(self._open) == self._chunk_shape[0]:
            chunk = {name: np.stack([row.arrays[name] for row in self._open]) for name in STREAMS}
            self._state, self._open = self._write(self._state | chunk), []
        self._publish()

    def _publish(self) -> None:
        looks = np.zeros(self._chunk_shape, np.float32)[1:]
        for slot, row in enumerate(self._open):
            looks[slot] = row.arrays["looks"]
        mask = (np.arange(len(looks)) < len(self._open)).astype(np.float32)
        read = {name: array for name, array in self._state.items() if name != "tails"}
        steps = tuple(row.keyframe_ids[0] for row in self._open)
        self.recall = Recall(steps, read | {"open": looks, "open_mask": mask})
