"""Records live steps into a dataset, encoding in the background."""

import os
import queue
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kemo_ros.data.durable import writing
from kemo_ros.data.footage import Clip, ClipWriter, check_images
from kemo_ros.data.layout import ACTION, CAPTURE_TIME, STATE, TAKEOVER
from kemo_ros.data.schema import Schema
from kemo_ros.data.timing import Summary, summarise
from kemo_ros.data.writer import MAX_EPISODE_S, DatasetWriter
from kemo_ros.errors import KemoError
from kemo_ros.robot import Robot

# Images waiting for the encoders: six seconds of three 640x480 cameras at 30 Hz.
MAX_BACKLOG_BYTES = 500_000_000


@dataclass(frozen=True)
class Row:
    joints: np.ndarray  # (joints,)
    action: np.ndarray  # (joints,)
    images: Sequence[np.ndarray]  # per camera: (height, width, 3) uint8 RGB
    joints_stamp_ns: int
    image_stamps_ns: Sequence[int]
    takeover: bool = False


class _Encoder:
    """One camera's thread, which does everything that touches the codec or the disk."""

    def __init__(self, drafts: Path, rate_hz: float, size_px: tuple[int, int]) -> None:
        self.backlog: queue.SimpleQueue[np.ndarray | None] = queue.SimpleQueue()
        self._writer = ClipWriter(drafts, rate_hz, size_px)
        self._error: Exception | None = None
        self._abandoned = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def check(self) -> None:
        if self._error:
            raise self._error

    def finish(self) -> Clip:
        self._stop()
        self.check()
        return self._writer.clip()

    def abandon(self) -> None:
        self._abandoned = True
        self._stop()
        self._writer.path.unlink(missing_ok=True)

    def _stop(self) -> None:
        self.backlog.put(None)
        self._thread.join()

    def _run(self) -> None:
        # Encoding can wait, arriving frames cannot. Only on Linux does this affect just one thread.
        if sys.platform == "linux":
            os.nice(5)
        try:
            with closing(self._writer):
                while (image := self.backlog.get()) is not None and not self._abandoned:
                    self._writer.write(image)
        except Exception as error:  # noqa: BLE001 - `check` raises it in the caller's thread
            self._error = error


class Take:
    """An episode being recorded. Call it from one thread at a time."""

    def __init__(self, writer: DatasetWriter, instruction: str) -> None:
        self._writer, self._schema, self._instruction = writer, writer.schema, instruction
        sizes_px = self._schema.cameras.values()
        self._max_backlog = max(2, MAX_BACKLOG_BYTES // sum(3 * width * height for width, height in sizes_px))
        self._encoders = [_Encoder(writer.drafts, self._schema.rate_hz, size_px) for size_px in sizes_px]
        self._rows: list[tuple[np.ndarray, np.ndarray, list[int], bool]] = []
        self._refusal: KemoError | None = None
        self.open = True

    @property
    def frames(self) -> int:
        return len(self._rows)

    @property
    def backlog(self) -> int:
        """Steps that wait for the slowest encoder. A source faster than real time can pace itself by it."""
        return max((encoder.backlog.qsize() for encoder in self._encoders), default=0)

    def add(self, row: Row) -> None:
        """Copy one step in. After an error no step is taken, so `save` keeps an episode without a gap."""
        self._require_open()
        if self._refusal:
            raise self._refusal
        joints, action = np.array(row.joints, np.float32), np.array(row.action, np.float32)
        try:
            self._check_row(row, joints, action)
            self._check_room()
        except KemoError as error:
            self._refusal = error
            raise
        for encoder, image in zip(self._encoders, row.images, strict=True):
            encoder.backlog.put(image.copy())
        self._rows.append((joints, action, [row.joints_stamp_ns, *row.image_stamps_ns], row.takeover))

    def save(self) -> Summary:
        """End the take, whether or not this succeeds. On return the episode survives a power cut."""
        self._require_open()
        try:
            if not self._rows:
                raise KemoError("the episode has no steps, so there is nothing to save")
            with writing(self._writer.root):
                footage = [encoder.finish() for encoder in self._encoders]
            joints, actions, stamps_ns, takeover = map(np.array, zip(*self._rows, strict=True))
            columns = {STATE: joints, ACTION: actions, CAPTURE_TIME: stamps_ns, TAKEOVER: takeover}
            index = self._writer.add(self._instruction, columns, footage)
        finally:
            self.discard()
        return summarise(index, stamps_ns, list(self._schema.cameras), self._schema.rate_hz)

    def discard(self) -> None:
        """End the take and keep nothing of it. Does nothing once it has ended."""
        self.open = False
        with writing(self._writer.root):
            while self._encoders:
                self._encoders.pop().abandon()

    def _require_open(self) -> None:
        if not self.open:
            raise KemoError("this episode has already been saved or discarded")

    def _check_row(self, row: Row, joints: np.ndarray, action: np.ndarray) -> None:
        check_images(self._schema, row.images)
        names = self._schema.joint_names
        if len(row.image_stamps_ns) != len(row.images):
            raise KemoError(f"{len(row.image_stamps_ns)} capture times for {len(row.images)} cameras")
        for kind, values in (("position", joints), ("action", action)):
            if values.shape != (len(names),):
                raise KemoError(f"{values.size} {kind}s for {len(names)} joints")
            if not (finite := np.isfinite(values)).all():
                raise KemoError(f"the {kind} of {names[finite.argmin()]} is not finite at step {self.frames}")

    def _check_room(self) -> None:
        if self.frames >= MAX_EPISODE_S * self._schema.rate_hz:
            raise KemoError(f"an episode lasts at most {MAX_EPISODE_S} s")
        for name, encoder in zip(self._schema.cameras, self._encoders, strict=True):
            with writing(self._writer.root):
                encoder.check()
            if encoder.backlog.qsize() >= self._max_backlog:
                raise KemoError(
                    f"encoding camera '{name}' fell {self._max_backlog} frames behind at step {self.frames}; "
                    "free the CPU, use a faster disk, or lower the cameras' size or rate"
                )


class Recording(ExitStack):
    """A context manager that creates or resumes a dataset. Leaving it discards an open take."""

    def __init__(self, root: Path, robot: Robot) -> None:
        super().__init__()
        self._writer = DatasetWriter(root, Schema.of(robot, flags=(TAKEOVER,), capture_times=True))
        self._take: Take | None = None
        self._closed = False
        self.push(self._writer)
        self.callback(self._end)

    @property
    def episodes(self) -> int:
        return self._writer.episodes

    def begin(self, instruction: str) -> Take:
        if self._closed:
            raise KemoError("the recording has been closed")
        if self._take and self._take.open:
            raise KemoError("an episode is being recorded; save or discard it first")
        self._take = Take(self._writer, instruction)
        return self._take

    def _end(self) -> None:
        self._closed = True
        if self._take:
            self._take.discard()
