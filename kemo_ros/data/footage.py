"""An episode's videos, filmed in a draft folder before the episode has a place in its dataset."""

import uuid
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kemo_ros.data.durable import writing
from kemo_ros.data.schema import Schema
from kemo_ros.data.statistics import Distribution
from kemo_ros.data.video import VideoWriter
from kemo_ros.errors import KemoError

_SAMPLE_EVERY_FRAMES = 50


@dataclass(frozen=True)
class Clip:
    path: Path
    frames: int
    colours: list[Distribution]


Footage = list[Clip]  # one for each camera of the schema


def check_images(schema: Schema, images: Sequence[np.ndarray]) -> None:
    if len(images) != len(schema.cameras):
        raise KemoError(f"{len(images)} images for {len(schema.cameras)} cameras")
    for (name, (width_px, height_px)), image in zip(schema.cameras.items(), images, strict=True):
        if image.shape != (height_px, width_px, 3) or image.dtype != np.uint8:
            given = f"a {image.dtype} image of shape {image.shape}"
            raise KemoError(f"camera '{name}' gave {given}, not {width_px}x{height_px} RGB")


def some_pixels(image: np.ndarray) -> np.ndarray:
    stride = max(1, min(image.shape[:2]) // 24)
    return image[stride // 2 :: stride, stride // 2 :: stride].reshape(-1, 3).copy()


def colours(pixels: list[np.ndarray]) -> list[Distribution]:
    return [Distribution.of(colour) for colour in list(np.concatenate(pixels).T)] if pixels else []


class ClipWriter:
    """One camera's video, with a sample of its pixels for the statistics."""

    def __init__(self, drafts: Path, rate_hz: float, size_px: tuple[int, int]) -> None:
        self.path = drafts / f"{uuid.uuid4()}.mp4"
        self._video = VideoWriter(self.path, rate_hz, *size_px)
        self._frames = 0
        self._pixels: list[np.ndarray] = []

    def write(self, image: np.ndarray) -> None:
        self._video.write(image)
        if self._frames % _SAMPLE_EVERY_FRAMES == 0:
            self._pixels.append(some_pixels(image))
        self._frames += 1

    def close(self) -> None:
        self._video.close()

    def clip(self) -> Clip:
        return Clip(self.path, self._frames, colours(self._pixels))


def film(drafts: Path, schema: Schema, steps: Iterable[Sequence[np.ndarray]]) -> Footage:
    """Encode each step's RGB images, into `DatasetWriter.drafts`. Several processes may film at once."""
    with writing(drafts), ExitStack() as stack:
        writers = [
            stack.enter_context(closing(ClipWriter(drafts, schema.rate_hz, size_px)))
            for size_px in schema.cameras.values()
        ]
        for images in steps:
            check_images(schema, images)
            for writer, image in zip(writers, images, strict=True):
                writer.write(image)
    return [writer.clip() for writer in writers]
