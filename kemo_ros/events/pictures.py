"""Where two pictures of a scene differ, first by pixels, which is cheap, then by an encoder's patches."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic

import cv2
import numpy as np

from kemo_ros.events.detector import Frame

_THUMBNAIL_PX = 64
_MIN_LEVELS = 24  # of 255; sensor and codec noise are a few levels once averaged into a thumbnail
_MIN_PIXELS = 3
_NEIGHBOURS = np.ones((3, 3), np.uint8)

Images = Sequence[np.ndarray] | np.ndarray


@dataclass(frozen=True)
class Sight(Generic[Frame]):
    look: Callable[[Frame], Images]  # per camera: (size, size, 3) uint8
    tokens: Callable[[Images], np.ndarray]  # (cameras, patches, width), each camera's a square grid


class Picture(Generic[Frame]):
    """A frame that is fetched, and then encoded, only if a comparison needs it."""

    def __init__(self, sight: Sight[Frame], frame: Frame) -> None:
        self._sight, self._frame = sight, frame

    @functools.cached_property
    def _images(self) -> Images:
        return self._sight.look(self._frame)

    @functools.cached_property
    def _thumbnails(self) -> list[np.ndarray]:
        size = (_THUMBNAIL_PX, _THUMBNAIL_PX)
        return [cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in self._images]

    @functools.cached_property
    def _tokens(self) -> np.ndarray:
        return self._sight.tokens(self._images)

    def changed_pixels(self, earlier: "Picture[Frame]") -> np.ndarray:
        """(cameras, size, size) of bool."""
        return np.array([_changed(*pair) for pair in zip(earlier._thumbnails, self._thumbnails, strict=True)])

    def patch_change(self, earlier: "Picture[Frame]") -> float:
        """The largest cosine distance among the patches whose pixels changed.

        Tokens are taken about their image's mean, which gives all encoders much the same scale.
        """
        centre = earlier._tokens.mean(1, keepdims=True)
        before, after = earlier._tokens - centre, self._tokens - centre
        lengths = np.linalg.norm(before, axis=-1) * np.linalg.norm(after, axis=-1)
        distances = 1 - np.sum(before * after, axis=-1) / np.maximum(lengths, 1e-12)
        side = math.isqrt(distances.shape[1])
        cameras, rows, columns = np.nonzero(self.changed_pixels(earlier))
        patches = rows * side // _THUMBNAIL_PX * side + columns * side // _THUMBNAIL_PX
        return float(distances[cameras, patches].max(initial=0.0))


def _changed(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Forgives a change of exposure or white balance, and a shift of one pixel."""
    lit = (before[::2, ::2].max(-1) > 0) & (after[::2, ::2].max(-1) > 0)  # not the black padding
    if lit.any():
        gain = np.median((before[::2, ::2][lit] + 1.0) / (after[::2, ::2][lit] + 1.0), axis=0)
        # Brighten the darker of the two, so that highlights clip alike.
        before = cv2.transform(before, np.diag(np.maximum(1 / gain, 1)))
        after = cv2.transform(after, np.diag(np.maximum(gain, 1)))
    changed = (np.maximum(_outside(before, after), _outside(after, before)) > _MIN_LEVELS).any(-1)
    return changed & (np.count_nonzero(changed) >= _MIN_PIXELS)


def _outside(image: np.ndarray, other: np.ndarray) -> np.ndarray:
    """How far each pixel lies outside the range of its neighbourhood in `other`."""
    above = cv2.subtract(image, cv2.dilate(other, _NEIGHBOURS))
    return np.maximum(above, cv2.subtract(cv2.erode(other, _NEIGHBOURS), image))
