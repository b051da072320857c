"""What training needs from each image, computed once and kept on disk, so that memory stays flat."""

import hashlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from kemo_ros.data.frames import Frames
from kemo_ros.files import staged
from kemo_ros.policy.vision import IMAGE_PX
from kemo_ros.training.samples import Samples, Span

_BATCH_FRAMES = 16


class FrameCache:
    """Holds `convert(images)` for every sample and keyframe, in a file named after `stem` that is reused."""

    def __init__(
        self,
        stem: Path,
        samples: Samples,
        convert: Callable[[np.ndarray], np.ndarray],
        keyframes: Sequence[int] = (),
    ) -> None:
        self._frames = np.union1d(samples.frames, np.array(keyframes, int))
        needs = (samples.fingerprint, self._frames.tolist(), samples.dataset.cameras)
        path = stem.with_name(f"{stem.name}-{hashlib.sha256(repr(needs).encode()).hexdigest()[:16]}.npy")
        if not path.exists():
            with staged(path) as draft:
                self._fill(draft, samples, convert, path.stem.partition("-")[0])
        self._values = np.load(path, mmap_mode="r")

    def __getitem__(self, frames: np.ndarray | int) -> np.ndarray:
        return np.asarray(self._values[np.searchsorted(self._frames, frames)])

    def _fill(
        self, path: Path, samples: Samples, convert: Callable[[np.ndarray], np.ndarray], label: str
    ) -> None:
        blank = convert(np.zeros((1, len(samples.dataset.cameras), IMAGE_PX, IMAGE_PX, 3), np.uint8))
        shape = (len(self._frames), *blank.shape[1:])
        offset = np.lib.format.open_memmap(path, "w+", blank.dtype, shape).offset

        def fill_episode(span: Span) -> None:
            first, last = np.searchsorted(self._frames, [span.rows.start, span.rows.stop])
            # Written, not mapped: a full disk is then an error instead of a crash.
            with Frames(samples.dataset, span.episode) as frames, path.open("rb+") as file:
                file.seek(offset + int(first) * blank.nbytes)
                for row in range(first, last, _BATCH_FRAMES):
                    indices = self._frames[row : min(row + _BATCH_FRAMES, last)] - span.start
                    file.write(
                        convert(
                            np.array([frames.fitted(int(index), IMAGE_PX) for index in indices])
                        ).tobytes()
                    )

        pool = ThreadPoolExecutor(os.cpu_count())
        try:
            for _ in tqdm(pool.map(fill_episode, samples.spans), label, len(samples.spans), mininterval=2.0):
                pass
        finally:
            pool.shutdown(cancel_futures=True)
