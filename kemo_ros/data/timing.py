"""How well the cameras kept up during an episode, from capture times alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kemo_ros.step import NS_PER_S

# Stamps that are exactly a period apart may be rounded either way.
_ROUNDING_NS = 1000


@dataclass(frozen=True)
class CameraSummary:
    rate_hz: float  # of distinct frames; 0 with fewer than two
    dropped_frames: int


@dataclass(frozen=True)
class Summary:
    index: int
    frames: int
    dropped_frames: int  # steps at which any camera dropped one
    cameras: dict[str, CameraSummary]


def summarise(index: int, stamps_ns: np.ndarray, cameras: Sequence[str], rate_hz: float) -> Summary:
    """`stamps_ns` is (steps, 1 + cameras): the joints' capture time, then each camera's.

    A frame is dropped if it repeats the last, or is over a period from the joints or from when it was due.
    """
    period_ns = NS_PER_S / rate_hz
    joints_ns, images_ns = stamps_ns[:, :1], stamps_ns[:, 1:]
    gaps_ns = np.diff(images_ns, axis=0)
    dropped = np.abs(images_ns - joints_ns) > period_ns + _ROUNDING_NS
    dropped[1:] |= (gaps_ns <= 0) | (gaps_ns > 2 * period_ns + _ROUNDING_NS)
    # A camera that froze has a short span of its own, so the episode's counts too.
    spans_s = np.maximum(np.ptp(images_ns, axis=0), max(np.ptp(joints_ns), 1)) / NS_PER_S
    rates_hz = np.count_nonzero(gaps_ns > 0, axis=0) / spans_s
    summaries = map(CameraSummary, rates_hz.tolist(), dropped.sum(axis=0).tolist())
    return Summary(
        index, len(stamps_ns), int(dropped.any(axis=1).sum()), dict(zip(cameras, summaries, strict=True))
    )
