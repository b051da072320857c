"""Judges a camera by the frames that arrive. Times named `_s` are monotonic and passed in."""

from collections import Counter, deque

import numpy as np

from kemo_ros.devices.interfaces import Capture

WINDOW_S = 2.0  # the rate is measured over this long
STALE_S = 0.5
SLOW_FRACTION = 0.95
UNMEASURED = "not yet measured"
# A covered or dazzled sensor clips its noise away, so its frames can be equal and yet new.
_BLANK_RANGE = 16


class CameraHealth:
    """Covers one connection, from when the camera was opened."""

    def __init__(self, wanted_hz: int, opened_s: float, counters: Counter[str]) -> None:
        self._wanted_hz, self._counters = wanted_hz, counters
        self._arrived_s = self._changed_s = opened_s
        self._stamps_ns: deque[int] = deque()
        self._image: np.ndarray | None = None

    def admit(self, capture: Capture, now_s: float) -> bool:
        """Note a frame. A repeat is refused: its stamp would pass an old picture off as new."""
        self._arrived_s = now_s
        if self._repeats(capture.image):
            self._counters["repeated frames"] += 1
            return False
        stamps = self._stamps_ns
        if stamps and capture.stamp_ns <= stamps[-1]:  # the wall clock was set back
            stamps.clear()
        if stamps and (capture.stamp_ns - stamps[-1]) * self._wanted_hz > 1.5e9:
            self._counters["gaps"] += 1
        stamps.append(capture.stamp_ns)
        while len(stamps) > 2 and stamps[-1] - stamps[1] >= WINDOW_S * 1e9:
            stamps.popleft()
        self._image, self._changed_s = capture.image, now_s
        return True

    def _repeats(self, image: np.ndarray) -> bool:
        if self._image is None or not np.array_equal(image[::16, ::16], self._image[::16, ::16]):
            return False
        return np.array_equal(image, self._image) and int(np.ptp(image)) > _BLANK_RANGE

    @property
    def started(self) -> bool:
        return self._image is not None

    @property
    def _span_s(self) -> float:
        return (self._stamps_ns[-1] - self._stamps_ns[0]) / 1e9 if self._stamps_ns else 0.0

    def idle_s(self, now_s: float) -> float:
        """How long there has been no new picture."""
        return now_s - self._changed_s

    def rate_hz(self, now_s: float) -> float:
        if not self._span_s or self.idle_s(now_s) > max(WINDOW_S, self._span_s):
            return 0.0
        return (len(self._stamps_ns) - 1) / self._span_s

    def problem(self, now_s: float) -> str:
        idle_s, rate_hz = self.idle_s(now_s), self.rate_hz(now_s)
        slow = self._span_s >= WINDOW_S and rate_hz < SLOW_FRACTION * self._wanted_hz
        # A steadily slow camera is still just slow between its frames.
        patience_s = max(STALE_S, 2 / (rate_hz if slow and rate_hz else self._wanted_hz))
        if idle_s > (patience_s if self.started else WINDOW_S):
            if now_s - self._arrived_s < idle_s / 2:
                return f"frozen: the same picture for {idle_s:.1f} s"
            return f"stale: no frame for {idle_s:.1f} s"
        if self._span_s < WINDOW_S:
            return UNMEASURED
        return f"slow: {rate_hz:.1f} Hz of {self._wanted_hz}" if slow else ""
