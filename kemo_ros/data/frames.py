"""An episode's images, whether stored as videos or inside its table."""

from contextlib import ExitStack
from pathlib import Path
from typing import Self

import cv2
import numpy as np
import pyarrow as pa

from kemo_ros.data.dataset import Dataset, Episode
from kemo_ros.data.video import VideoReader
from kemo_ros.errors import FileError, KemoError
from kemo_ros.images import fit_square


class TableImages:
    def __init__(self, column: pa.Array, table: Path, key: str) -> None:
        self._column, self._table, self._key = column, table, key

    def read(self, index: int) -> np.ndarray:
        encoded = (self._column[index].as_py() or {}).get("bytes")
        image = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_COLOR) if encoded else None
        if image is None:
            raise FileError(self._table, f"frame {index} of '{self._key}' is not an image")
        return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


class Frames(ExitStack):
    """A context manager that decodes only the frames asked for, from every camera."""

    def __init__(self, dataset: Dataset, episode: Episode) -> None:
        super().__init__()
        self._dataset, self._episode = dataset, episode
        self._paint = dataset.painter(episode)
        self._sources: list[VideoReader | TableImages] = []

    def __enter__(self) -> Self:
        for key in () if self._paint else self._dataset.cameras.values():
            if key in self._episode.videos:
                self._sources.append(video := VideoReader(*self._episode.videos[key]))
                self.callback(video.close)
            else:
                column = self._dataset.column(self._episode, key)
                self._sources.append(TableImages(column, self._episode.table, key))
        return self

    def raw(self, index: int) -> list[np.ndarray]:
        # A v3.0 video holds many episodes, so reading past the end would give the next one's frames.
        if not 0 <= index < self._episode.length:
            episode = self._episode
            raise KemoError(f"episode {episode.index} has no frame {index}; it holds {episode.length} frames")
        return self._paint(index) if self._paint else [source.read(index) for source in self._sources]

    def fitted(self, index: int, size_px: int) -> np.ndarray:
        """(cameras, size, size, 3), as a model sees them."""
        return np.array([fit_square(image, size_px) for image in self.raw(index)])
