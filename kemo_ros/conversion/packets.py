"""Videos as packets: counted and copied without decoding."""

import functools
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from kemo_ros.data.video import ffmpeg_name
from kemo_ros.errors import FileError


@dataclass(frozen=True)
class VideoIndex:
    codec: str
    pixel_format: str
    size_px: tuple[int, int]  # width and height
    rate_hz: float
    frames: np.ndarray  # each packet's frame number, in decoding order
    ticks: np.ndarray  # each packet's presentation time
    keys: np.ndarray  # whether decoding can start at each packet

    def first(self, start_s: float) -> int:
        return round(start_s * self.rate_hz)

    def packets(self, start_s: float, length: int) -> np.ndarray:
        first = self.first(start_s)
        return np.flatnonzero((self.frames >= first) & (self.frames < first + length))

    def can_copy(self, start_s: float, length: int) -> bool:
        """Whether these frames, all present, refer to no others."""
        own = self.packets(start_s, length)
        return bool(
            self.keys[own[0]]
            and self.frames[own[0]] == self.first(start_s)
            and own[-1] - own[0] == length - 1
        )


def video_index(path: Path) -> VideoIndex:
    if not path.is_file():
        raise FileError(path, "is missing")
    return _index(path, path.stat().st_mtime_ns)


# A v3.0 video holds many episodes; reading it again for each would make a pass quadratic.
@functools.lru_cache(maxsize=16)
def _index(path: Path, _modified_ns: int) -> VideoIndex:
    try:
        with av.open(ffmpeg_name(path)) as container:
            stream = container.streams.video[0]
            rows = [
                (it.pts, it.is_keyframe) for it in container.demux(stream) if it.size and not it.is_corrupt
            ]
            ticks, keys = np.array(rows, np.int64).T
            codec, rate_hz = stream.codec_context, stream.guessed_rate
            frames = np.rint((ticks - (stream.start_time or 0)) * float(rate_hz * stream.time_base))
            head = (codec.codec.canonical_name, codec.pix_fmt, (codec.width, codec.height), float(rate_hz))
            return VideoIndex(*head, frames.astype(np.int64), ticks, keys > 0)
    except (av.FFmpegError, IndexError, TypeError, ValueError) as error:
        raise FileError(path, "is not a readable video") from error


def copy_frames(path: Path, start_s: float, length: int, target: Path, rate_hz: float) -> None:
    """Copy frames that `can_copy` accepts, and time them at exactly index / rate."""
    index = video_index(path)
    own = index.packets(start_s, length)
    frames = index.frames[own] - index.first(start_s)
    lead = int((np.arange(length) - frames).max())  # a frame is decoded no later than it is shown
    period_s = 1 / Fraction(rate_hz).limit_denominator(1001)
    with av.open(ffmpeg_name(path)) as source, av.open(ffmpeg_name(target), "w", format="mp4") as result:
        stream = source.streams.video[0]
        copy = result.add_stream_from_template(stream, opaque=True)
        copy.time_base = period_s
        first_ticks, copied = int(index.ticks[own[0]]), 0
        if own[0]:
            source.seek(first_ticks, stream=stream)
        for packet in source.demux(stream):
            if not copied and packet.pts != first_ticks:
                continue
            packet.stream, packet.time_base = copy, period_s
            packet.pts, packet.dts, packet.duration = int(frames[copied]), copied - lead, 1
            result.mux(packet)
            if (copied := copied + 1) == length:
                return
    raise FileError(path, f"cannot be read from frame {index.first(start_s)} on")
