"""What training needs from each image, computed once and kept on disk, so that memory stays flat."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from kemo_ros.data.frames import Frames
from kemo_ros.errors import FileError
from kemo_ros.files import digest
from kemo_ros.parallel import in_order
from kemo_ros.training.batches import forked
from kemo_ros.training.processes import make_once
from kemo_ros.training.samples import Recordings, Span

_FORMAT_VERSION = 1
_BATCH_FRAMES = 16
_FORKED_BYTES = 2**24  # of images, in each job
# Colour keeps its full resolution, or a small coloured cue would bleed.
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)

_Job = tuple[Span, range]  # some of an episode's rows in the cache


class _Records:
    """Some bytes for each camera of each frame, in a folder named after `stem` that is reused.

    The main process fills it. It is read and not mapped, so a process's memory does not grow with it.
    """

    def __init__(
        self,
        stem: Path,
        samples: Recordings,
        frames: Sequence[int] | np.ndarray,
        image_px: int,
        forks: int = 0,
    ) -> None:
        """With `forks`, that many processes read the images, and this one only encodes them."""
        self._forks = forks
        self._frames, self._cameras = np.unique(np.asarray(frames, np.int64)), list(samples.dataset.cameras)
        self._image_px = image_px
        needs = (_FORMAT_VERSION, type(self).__name__, samples.fingerprint, self._cameras, image_px)
        self.folder = stem.with_name(f"{stem.name}-{digest(needs, self._frames.tobytes())}")
        make_once(self.folder, lambda draft: self._fill(draft, samples, stem.name.partition("-")[0]))
        try:
            self._bounds = np.load(self.folder / "bounds.npy")  # (frames, cameras + 1), in bytes
            if (self.folder / "records").stat().st_size != self._bounds.max(initial=0):
                raise EOFError
        except (OSError, EOFError, ValueError) as error:
            raise FileError(self.folder, "is damaged; delete it, and it will be made again") from error

    def _encode(self, images: np.ndarray) -> Sequence[Sequence[np.ndarray]]:
        """From (frames, cameras, px, px, 3), a contiguous array for each frame and camera."""
        raise NotImplementedError

    def _bounds_of(self, frames: np.ndarray | int) -> np.ndarray:
        rows = np.searchsorted(self._frames, np.ravel(frames))
        if (rows == len(self._frames)).any() or (self._frames[rows] != np.ravel(frames)).any():
            raise IndexError(f"not cached: frames {np.setdiff1d(frames, self._frames)}")
        return self._bounds[rows]

    def _fill(self, folder: Path, samples: Recordings, label: str) -> None:
        bounds, lock = np.zeros((len(self._frames), len(self._cameras) + 1), np.int64), threading.Lock()

        def store(first: int, images: np.ndarray) -> None:
            for row, parts in enumerate(self._encode(images), first):
                with lock:
                    bounds[row] = np.cumsum([file.tell(), *(file.write(part.data) for part in parts)])

        def fill(job: _Job) -> None:
            for first, images in self._decoded(job, _BATCH_FRAMES):
                store(first, images)

        frame_bytes = len(self._cameras) * self._image_px**2 * 3
        jobs = self._jobs(samples, max(1, _FORKED_BYTES // frame_bytes) if self._forks else len(self._frames))
        folder.mkdir()
        with (folder / "records").open("wb") as file:
            if self._forks:
                read = forked(lambda job: next(self._decoded(job, len(job[1]))), jobs, self._forks)
                done: Iterator[None] = map(lambda part: store(part[0], part[1].numpy()), read)  # noqa: C417
            else:
                done = in_order(ThreadPoolExecutor(os.cpu_count()), fill, jobs, len(jobs))
            for _ in tqdm(done, label, len(jobs), mininterval=2.0):
                pass
        np.save(folder / "bounds.npy", bounds)

    def _jobs(self, samples: Recordings, most_rows: int) -> list[_Job]:
        jobs = []
        for span in samples.spans:
            rows = range(*np.searchsorted(self._frames, [span.rows.start, span.rows.stop]))
            jobs += [
                (span, rows[start : start + most_rows]) for start in range(0, len(rows), max(most_rows, 1))
            ]
        return jobs

    def _decoded(self, job: _Job, batch_rows: int) -> Iterator[tuple[int, np.ndarray]]:
        """Its frames in batches, each with the row of its first."""
        span, rows = job
        order = [list(span.dataset.cameras).index(name) for name in self._cameras]
        with Frames(span.dataset, span.episode) as frames:
            for row in rows[::batch_rows]:
                indices = self._frames[row : min(row + batch_rows, rows.stop)] - span.start
                yield row, np.array([frames.fitted(int(index), self._image_px)[order] for index in indices])


class FrameCache(_Records):
    """Holds `convert(images)` exactly, such as a frozen encoder's tokens. `stem` must name the conversion.

    `convert` takes (frames, cameras, px, px, 3) uint8 and gives (frames, cameras, ...).
    """

    def __init__(
        self,
        stem: Path,
        samples: Recordings,
        frames: Sequence[int] | np.ndarray,
        image_px: int,
        convert: Callable[[np.ndarray], np.ndarray],
        forks: int = 0,
    ) -> None:
        self._convert = convert
        blank = convert(np.zeros((1, len(samples.dataset.cameras), image_px, image_px, 3), np.uint8))
        self.shape, self._dtype = blank.shape[1:], blank.dtype  # of one frame
        super().__init__(stem, samples, frames, image_px, forks)

    def __getitem__(self, frames: np.ndarray | int) -> np.ndarray:
        values = np.empty((np.size(frames), *self.shape), self._dtype)
        with (self.folder / "records").open("rb", buffering=0) as file:
            for value, start in zip(values, self._bounds_of(frames)[:, 0].tolist(), strict=True):
                file.seek(start)
                file.readinto(value.data)
        return values.reshape(*np.shape(frames), *self.shape)

    def _encode(self, images: np.ndarray) -> Sequence[Sequence[np.ndarray]]:
        return list(np.ascontiguousarray(self._convert(images)))


class ImageCache(_Records):
    """Holds images as a model sees them, as JPEG. Indexing gives (..., cameras, px, px, 3) uint8 RGB."""

    def __getitem__(self, frames: np.ndarray | int) -> np.ndarray:
        shape = (len(self._cameras), self._image_px, self._image_px, 3)
        values = np.empty((np.size(frames), *shape), np.uint8)
        with (self.folder / "records").open("rb", buffering=0) as file:
            for images, bounds in zip(values, self._bounds_of(frames), strict=True):
                file.seek(bounds[0])
                record = np.frombuffer(file.read(bounds[-1] - bounds[0]), np.uint8)
                for image, part in zip(images, np.split(record, bounds[1:-1] - bounds[0]), strict=True):
                    image[:] = cv2.imdecode(part, cv2.IMREAD_COLOR_RGB)
        return values.reshape(*np.shape(frames), *shape)

    def _encode(self, images: np.ndarray) -> Sequence[Sequence[np.ndarray]]:
        return [
            [cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), _JPEG)[1] for image in frame]
            for frame in images
        ]
