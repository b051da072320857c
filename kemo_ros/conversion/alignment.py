"""Whether a LeRobot episode's videos and timestamps line up with its rows."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from kemo_ros.conversion.packets import VideoIndex, video_index
from kemo_ros.data.dataset import Dataset, Episode
from kemo_ros.data.parsing import reading
from kemo_ros.errors import FileError

_TOLERANCE_S = 1e-4  # LeRobot's


def stray_s(times_s: np.ndarray, rate_hz: float) -> float:
    """How far timestamps are from index / fps at worst, or 0 if LeRobot would accept them."""
    errors_s = np.abs(times_s.astype(np.float32) - (np.arange(len(times_s)) / rate_hz).astype(np.float32))
    return 0.0 if errors_s.max() <= _TOLERANCE_S else float(errors_s.max())


class Videos:
    """A dataset's videos, held against its list of episodes."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        declared = list(dataset.episodes[0].videos)
        self.keys = [key for key in declared if any(it.videos[key][0].is_file() for it in dataset.episodes)]
        self.never_filmed = [key for key in declared if key not in self.keys]
        self._next: dict[tuple[str, int], Episode] = {}
        for key in self.keys:
            by_file = defaultdict(list)
            for episode in sorted(dataset.episodes, key=lambda it: it.videos[key][1]):
                by_file[episode.videos[key][0]].append(episode)
            for sharing in by_file.values():
                self._next |= {(key, it.index): after for it, after in pairwise(sharing)}

    def index(self, episode: Episode, key: str) -> VideoIndex:
        """Raises unless the episode has a frame of its own for every row."""
        path, start_s = episode.videos[key]
        index = video_index(path)
        with reading(self._dataset.root / "meta"):
            for fault in self._faults(episode, key, index, start_s):
                raise FileError(path, f"{fault}, but episode {episode.index} has {episode.length} rows")
        return index

    def _faults(self, episode: Episode, key: str, index: VideoIndex, start_s: float) -> Iterator[str]:
        end_s = self._dataset.entries[episode.index].get(f"videos/{key}/to_timestamp")
        own = index.frames[index.packets(start_s, episode.length)]
        if end_s is None and (count := int(np.count_nonzero(index.frames >= 0))) != episode.length:
            yield f"holds {count} frames"
        if len(own) != episode.length or len(np.unique(own)) != episode.length:
            yield f"has a frame at {len(np.unique(own))} of the times from {start_s:g} s on"
        if end_s is not None and (count := index.first(end_s - start_s)) != episode.length:
            yield f"is listed with {count} frames, from {start_s:g} to {end_s:g} s"
        after = self._next.get((key, episode.index))
        if after and (count := index.first(after.videos[key][1] - start_s)) < episode.length:
            yield f"holds {count} frames from {start_s:g} s before those of episode {after.index} begin"
