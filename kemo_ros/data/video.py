"""Video files, with frames addressed by index."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from kemo_ros.errors import FileError

# The av that LeRobot needs converts on one thread, and has no such option.
_ONE_THREAD: dict = {"threads": 1} if int(av.__version__.partition(".")[0]) >= 19 else {}
# Decoding on is cheaper than seeking for a frame this near.
_SEEK_BEYOND_FRAMES = 12
# Models see frames this small pixel for pixel, so no shrinking hides what a coarser quantiser loses.
_SMALL_FRAME_PX = 256


def ffmpeg_name(path: Path) -> str:
    """FFmpeg would take the start of a relative path such as `demos-12:30/a.mp4` for a protocol."""
    return str(path.absolute())


def x264_options(width_px: int, height_px: int) -> dict[str, str]:
    """The cheapest motion search, with the tools put back that save the most bytes for their time."""
    return {
        "preset": "ultrafast",
        "x264-params": "cabac=1:deblock=1:8x8dct=1:partitions=i8x8:chroma-qp-offset=-3",
        "qp": "25" if max(width_px, height_px) > _SMALL_FRAME_PX else "16",
        "g": "10",  # frequent keyframes keep a training loader's random access cheap
    }


class VideoWriter:
    """H.264 in MP4, from (height, width, 3) uint8 RGB frames of even size."""

    def __init__(self, path: Path, fps: float, width_px: int, height_px: int) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._container = av.open(ffmpeg_name(path), "w", format="mp4")
        options = x264_options(width_px, height_px)
        self._stream = self._container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
        codec = self._stream.codec_context
        codec.width, codec.height, codec.pix_fmt, codec.thread_count = width_px, height_px, "yuv420p", 1
        self._failed = False

    def write(self, image: np.ndarray) -> None:
        # OpenCV converts eight times faster than FFmpeg, with the same BT.601 matrix.
        planes = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
        self._encode(av.VideoFrame.from_numpy_buffer(planes, "yuv420p"))

    def close(self) -> None:
        if not self._failed:
            self._encode(None)
            self._container.close()

    def _encode(self, frame: av.VideoFrame | None) -> None:
        try:
            self._container.mux(self._stream.encode(frame))
        except av.FFmpegError:
            # Finishing the file would raise a vaguer error in place of this one.
            self._failed = True
            with suppress(av.FFmpegError):
                self._container.close()
            raise


class VideoReader:
    """Reads the episode that starts `start_s` into a file. Fastest when indices rise."""

    def __init__(self, path: Path, start_s: float) -> None:
        self._path = path
        try:
            self._container = av.open(ffmpeg_name(path))
            self._stream = self._container.streams.video[0]
        except (av.FFmpegError, IndexError) as error:
            raise FileError(path, "is not a readable video") from error
        self._stream.codec_context.options = {"err_detect": "explode"}  # or damage is painted over
        rate_hz, tick_s = self._stream.guessed_rate, self._stream.time_base
        if not rate_hz or not tick_s:
            raise FileError(path, "is a video without a frame rate")
        self._frames_per_tick = rate_hz * tick_s
        self._origin_ticks = self._stream.start_time or 0
        self._first = round(start_s * rate_hz)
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
                    return self._converter.reformat(frame, format="rgb24", **_ONE_THREAD).to_ndarray()
                if self._position > wanted:
                    break
        except av.FFmpegError as error:
            raise FileError(self._path, f"frame {wanted} does not decode: {error.strerror}") from error
        raise FileError(self._path, f"has no frame {wanted}, though the dataset's table has that row")

    def close(self) -> None:
        self._container.close()
