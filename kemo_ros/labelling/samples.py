"""Real frames, on which an encoder's reduced precision is fitted and checked."""

from contextlib import suppress

import numpy as np

from kemo_ros.data.dataset import Dataset
from kemo_ros.data.frames import Frames
from kemo_ros.errors import KemoError

_GOLDEN = 0.618


def sample_frames(dataset: Dataset, size_px: int, count: int = 12) -> np.ndarray:
    """(count, cameras, size, size, 3), always the same ones, from all over the dataset and its episodes."""
    samples = []
    for place in range(count):
        episode = dataset.episodes[place * len(dataset.episodes) // count]
        # A damaged video is for whoever needs it to report.
        with suppress(KemoError), Frames(dataset, episode) as frames:
            samples.append(frames.fitted(int(place * _GOLDEN % 1 * episode.length), size_px))
    return np.array(samples, np.uint8).reshape(len(samples), len(dataset.cameras), size_px, size_px, 3)
