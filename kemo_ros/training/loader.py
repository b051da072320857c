"""Random training samples."""

import numpy as np

from kemo_ros.training.batches import Batch
from kemo_ros.training.draw import Draw
from kemo_ros.training.frame_cache import FrameCache, ImageCache
from kemo_ros.training.histories import Histories
from kemo_ros.training.samples import Samples


class Loader:
    """Turns a draw into a batch, from any thread. Each cache's values appear under its keyword.

    A batch also has `frames`, and all that `Samples.batch` and `Histories.batch` give. For a cumulative
    memory, `together` samples at a time come from one episode, so that it is computed once for them all.
    """

    def __init__(
        self,
        samples: Samples,
        histories: Histories | None = None,
        together: int = 1,
        **caches: FrameCache | ImageCache,
    ) -> None:
        self._samples, self._histories, self._caches = samples, histories, caches
        self._together = together if histories and histories.method.cumulative else 1

    def __call__(self, draw: Draw) -> Batch:
        frames, groups = self._pick(draw)
        return {
            "frames": frames,
            **self._samples.batch(frames),
            **(self._histories.batch(frames, draw, groups) if self._histories else {"memory": {}}),
            **{name: cache[frames] for name, cache in self._caches.items()},
        }

    def _pick(self, draw: Draw) -> tuple[np.ndarray, np.ndarray | None]:
        """Every frame is as likely as any other."""
        samples = self._samples
        choices = samples.held_out_frames if draw.held_out else samples.frames
        if self._together == 1:
            return choices[draw.integers(len(choices))], None
        shared, groups = draw.grouped(self._together)
        rows = [samples.spans[at].rows for at in samples.span_of(choices[shared.integers(len(choices))])]
        first, last = np.searchsorted(choices, [(part.start, part.stop) for part in rows])[groups].T
        return choices[first + draw.integers(last - first)], groups
