"""Random training samples."""

from kemo_ros.training.batches import Batch
from kemo_ros.training.draw import Draw
from kemo_ros.training.frame_cache import FrameCache, ImageCache
from kemo_ros.training.histories import Histories
from kemo_ros.training.samples import Samples


class Loader:
    """Turns a draw into a batch, from any thread. Each cache's values appear under its keyword.

    A batch also has `frames`, and all that `Samples.batch` and `Histories.batch` give.
    """

    def __init__(
        self, samples: Samples, histories: Histories | None = None, **caches: FrameCache | ImageCache
    ) -> None:
        self._samples, self._histories, self._caches = samples, histories, caches

    def __call__(self, draw: Draw) -> Batch:
        choices = self._samples.held_out_frames if draw.held_out else self._samples.frames
        frames = choices[draw.integers(len(choices))]
        return {
            "frames": frames,
            **self._samples.batch(frames),
            **(self._histories.batch(frames, draw) if self._histories else {"memory": {}}),
            **{name: cache[frames] for name, cache in self._caches.items()},
        }
