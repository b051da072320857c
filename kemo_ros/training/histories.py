"""What the robot would have remembered at each frame, from the detector and writer that run live."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kemo_ros.events.detector import Event
from kemo_ros.policy.vision import WIDTH
from kemo_ros.training.config import TrainingConfig
from kemo_ros.training.frame_cache import FrameCache
from kemo_ros.training.samples import Samples


class Histories:
    """Every state that the memory passed through, and each frame's weight in the loss."""

    def __init__(
        self,
        samples: Samples,
        keyframes: Sequence[Sequence[Event[int]]],
        tokens: FrameCache,
        config: TrainingConfig,
        scratch: Path,
    ) -> None:
        dataset, method = samples.dataset, config.memory.method()

        def encode(frame: int) -> np.ndarray:
            return tokens[frame].astype(np.float32)

        self._max_delay_steps = round(config.keyframe_delay_s * dataset.rate_hz)
        self._episode_starts = np.array([span.start for span in samples.spans])
        self.weights = np.ones(len(samples.joints), np.float32)
        self.empty = method.writer(encode, len(dataset.cameras), WIDTH).recall.arrays
        most = sum(len(events) + 1 for events in keyframes)
        self._states = {name: _on_disk(scratch, (most, *array.shape)) for name, array in self.empty.items()}
        known_from: list[int] = []
        for span, events in zip(samples.spans, keyframes, strict=True):
            writer = method.writer(encode, len(dataset.cameras), WIDTH)
            for event in (None, *events):
                if event:
                    writer.add(event.step, span.start + event.step)
                for name, array in writer.recall.arrays.items():
                    self._states[name][len(known_from)] = array
                known_from.append(span.start + (event.confirmed_step if event else 0))
            steps = [event.step for event in events]
            self.weights[span.rows] = method.loss_weights(span.episode.length, steps, dataset.rate_hz)
        self._known_from = np.array(known_from)

    def at(self, frames: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The memory at each frame: only keyframes confirmed by then, less some still on their way."""
        starts = self._episode_starts[np.searchsorted(self._episode_starts, frames, "right") - 1]
        seen = np.maximum(frames - rng.integers(self._max_delay_steps + 1, size=len(frames)), starts)
        rows = np.searchsorted(self._known_from, seen, "right") - 1
        return {name: np.asarray(states[rows]) for name, states in self._states.items()}


def _on_disk(folder: Path, shape: tuple[int, ...]) -> np.ndarray:
    with tempfile.TemporaryFile(dir=folder) as file:
        return np.memmap(file, np.float16, "w+", shape=shape)
