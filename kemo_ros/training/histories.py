"""What the robot would have remembered at each frame, from the detector and writer that run live."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from kemo_ros.events.detector import Event
from kemo_ros.files import staged
from kemo_ros.memory.method import Method, Writer
from kemo_ros.training.draw import Draw
from kemo_ros.training.frame_cache import FrameCache
from kemo_ros.training.processes import is_main, main_first
from kemo_ros.training.samples import Samples


class Histories:
    """Every state that the memory passed through, and each frame's weight in the loss.

    `tokens` must hold the keyframes. The main process writes the states to `folder`, anew.
    """

    def __init__(
        self,
        samples: Samples,
        keyframes: Sequence[Sequence[Event[int]]],
        tokens: FrameCache,
        method: Method,
        max_delay_s: float,
        folder: Path,
    ) -> None:
        self._samples, self._tokens, self._method = samples, tokens, method
        rate_hz = samples.dataset.rate_hz
        self._max_delay_steps = round(max_delay_s * rate_hz)
        self._episode_starts = np.array([span.start for span in samples.spans])
        self.empty = self._writer().recall.arrays
        self.weights = np.concatenate(
            [
                method.loss_weights(span.episode.length, [event.step for event in events], rate_hz)
                for span, events in zip(samples.spans, keyframes, strict=True)
            ]
        )
        with main_first():
            if is_main():
                shutil.rmtree(folder, ignore_errors=True)
                with staged(folder) as draft:
                    draft.mkdir()
                    self._write(draft, keyframes)
        self._known_from, self._kept = np.load(folder / "known_from.npy"), np.load(folder / "kept.npy")
        self._states = {
            name: np.memmap(folder / name, np.float16, "r").reshape(-1, *array.shape)
            for name, array in self.empty.items()
        }

    def batch(self, frames: np.ndarray, draw: Draw) -> dict[str, Any]:
        """The `memory` at each frame: only keyframes confirmed by then, less some still on their way.

        `keyframes` numbers the frames that it holds, oldest first, and then is -1.
        """
        starts = self._episode_starts[self._samples.span_of(frames)]
        seen = np.maximum(frames - draw.integers(self._max_delay_steps + 1), starts)
        rows = np.searchsorted(self._known_from, seen, "right") - 1
        return {
            "memory": {name: np.asarray(states[rows]) for name, states in self._states.items()},
            "keyframes": self._kept[rows],
            "weights": self.weights[frames],
        }

    def _writer(self) -> Writer[int]:
        cameras, *_, width = self._tokens.shape
        return self._method.writer(lambda frame: self._tokens[frame].astype(np.float32), cameras, width)

    def _write(self, folder: Path, keyframes: Sequence[Sequence[Event[int]]]) -> None:
        known_from, kept = [], []
        with ExitStack() as stack:
            files = {name: stack.enter_context((folder / name).open("wb")) for name in self.empty}
            for span, events in zip(self._samples.spans, keyframes, strict=True):
                writer = self._writer()
                for event in (None, *events):
                    if event:
                        writer.add(event.step, span.start + event.step)
                    for name, array in writer.recall.arrays.items():
                        files[name].write(array.astype(np.float16).tobytes())
                    known_from.append(span.start + (event.confirmed_step if event else 0))
                    kept.append([span.start + step for step in writer.recall.keyframe_ids])
        most = max(map(len, kept))
        np.save(folder / "known_from.npy", known_from)
        np.save(folder / "kept.npy", np.array([row + [-1] * (most - len(row)) for row in kept], np.int64))
