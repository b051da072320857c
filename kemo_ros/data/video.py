"""Video files, with frames addressed by index."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from kemo_ros.errors import FileError

# Decoding on is cheaper than seeking for a frame this near.
_SEEK_BEYOND_FRAMES = 12


class VideoWriter:
    """H.264 in MP4, from (height, width, 3) uint8 RGB frames of even size."""

    def __init__(self, path: Path, fps: float, width_px: int, height_px: int) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._container = av.open(str(path), "w", format="mp4")
        # A keyframe each second keeps random access cheap.
        options = {"crf": "16", "preset": "superfast", "tune": "fastdecode", "g": str(round(fps)), "bf": "0"}
        self._stream = self._container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
        self._stream.width, self._stream.height, self._stream.pix_fmt = width_px, height_px, "yuv420p"
        self._stream.thread_count = 1
        self._converter = av.video.reformatter.VideoReformatter()

    def write(self, image: np.ndarray) -> None:
        frame = av.VideoFrame.from_ndarray(image, "rgb24")
        self._container.mux(self._stream.encode(self._converter.reformat(frame, format="yuv420p", threads=1)))

    def close(self) -> None:
        self._container.mux(self._stream.encode())
        self._container.close()


class VideoReader:
    """Reads the episode that starts `start_s` into a file. Fastest when indices rise."""

    def __init__(self, path: Path, start_s: float) -> None:
        self._path = path
        try:
            self._container = av.open(str(path))
            self._stream = self._container.streams.video[0]
        except (av.FFmpegError, IndexError) as error:
            raise FileError(path, "is not a readable video") from error
        self._frames_per_tick = (self._stream.guessed_rate or 0) * (self._stream.time_base or 0)
        self._origin_ticks = self._stream.start_time or 0
        self._first = round(start_s * (self._stream.guessed_rate or 0))
        self._converter = av.video.reformatter.VideoReformatter()
        self._frames: Iterator[av.VideoFrame] = self._container.decode(self._stream)
        self._position = -1

    def read(self, index: int) -> np.ndarray:
        """Frame `index` of the episode as (height, width, 3) uint8 RGB."""
        wanted = self._first + index
        try:
            if not 0 < wanted - self._position <= _SEEK_BEYOND_FRAMES:
                ticks = self._origin_ticks + round(wanted / self._frames_per_tick)
                self._container.seek(ticks, stream=self._stream)
                self._frames = self._container.decode(self._stream)
            for frame in self._frames:
                self._position = round(((frame.pts or 0) - self._origin_ticks) * self._frames_per_tick)
                if self._position == wanted:
                    return self._converter.reformat(frame, format="rgb24", threads=1).to_ndarray()
                if self._position > wanted:
                    break
        except av.FFmpegError as error:
            raise FileError(self._path, f"frame {wanted} does not decode: {error.strerror}") from error
        raise FileError(self._path, f"has no frame {wanted}, though the dataset's table has that row")

    def close(self) -> None:
        self._container.close()
