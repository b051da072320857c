"""Frames from any camera, through unplugging and hangs."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol, runtime_checkable

from kemo_ros.devices.camera_errors import label
from kemo_ros.devices.camera_health import CameraHealth
from kemo_ros.devices.interfaces import CameraDevice, Capture, DeviceError
from kemo_ros.wiring.camera import Camera

RESTART_AFTER_S = 3.0  # without a new picture
FIRST_FRAME_S = 5.0
RETRY_S = 0.5
# A reader that hiccups for less than this loses no frame; a slower one skips ahead.
BACKLOG_S = 0.15
_POLL_S = 0.1


@runtime_checkable
class Resettable(Protocol):
    def reset(self) -> None:
        """Reboot the camera. It must be closed and opened again."""


class CameraFeed(CameraDevice):
    """Unless `patient`, it raises if the first open fails. Its own thread makes all later calls."""

    def __init__(
        self, open_camera: Callable[[], CameraDevice], wiring: Camera, patient: bool = False
    ) -> None:
        self._open, self._wiring = open_camera, wiring
        self._changed = threading.Condition()  # guards all that the two threads share
        self._closing = threading.Event()
        self._waiting: deque[Capture] = deque()
        self._counts: Counter[str] = Counter()
        self._outage = ""
        device = None if patient else open_camera()
        self._health = CameraHealth(wiring.rate_hz, time.monotonic(), self._counts)
        self._thread = threading.Thread(target=self._run, args=(device,), name=label(wiring), daemon=True)
        self._thread.start()

    def read(self, timeout_s: float) -> Capture | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting, timeout_s)
            self._skip_backlog()
            return self._waiting.popleft() if self._waiting else None

    @property
    def problem(self) -> str:
        """Empty while the camera is healthy."""
        with self._changed:
            problem = self._outage or self._health.problem(time.monotonic())
        return problem and f"{label(self._wiring)}: {problem}"

    @property
    def rate_hz(self) -> float:
        """New pictures a second, as measured."""
        with self._changed:
            return 0.0 if self._outage else self._health.rate_hz(time.monotonic())

    @property
    def counters(self) -> Counter[str]:  # type: ignore[override]
        with self._changed:
            return self._counts.copy()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(2.0)  # a driver stuck in the kernel must not hold up a shutdown

    def _skip_backlog(self) -> None:
        oldest_ns = time.time_ns() - BACKLOG_S * 1e9
        while len(self._waiting) > 1 and self._waiting[0].stamp_ns < oldest_ns:
            self._waiting.popleft()
            self._counts["unread frames"] += 1

    def _run(self, device: CameraDevice | None) -> None:
        device = device or self._reopen()
        while device:
            try:
                self._pump(device)
            except Exception as error:  # noqa: BLE001  (whatever a vendor's library raises, reconnect)
                self._report(error.cause if isinstance(error, DeviceError) else repr(error))
            with suppress(Exception):  # the camera may be gone
                device.close()
            device = self._reopen()

    def _pump(self, device: CameraDevice) -> None:
        """Return once the feed closes or the camera hangs."""
        while not self._closing.is_set():
            capture = device.read(_POLL_S)
            now_s = time.monotonic()
            with self._changed:
                self._counts.update(device.counters)
                device.counters.clear()
                if capture and self._health.admit(capture, now_s):
                    self._waiting.append(capture)
                    self._skip_backlog()
                    self._outage = ""
                    self._changed.notify()
                    continue
            if self._health.idle_s(now_s) > (RESTART_AFTER_S if self._health.started else FIRST_FRAME_S):
                self._report(f"{self._health.problem(now_s)}; restarting it")
                if isinstance(device, Resettable):
                    device.reset()
                    with self._changed:
                        self._counts["resets"] += 1
                return

    def _reopen(self) -> CameraDevice | None:
        while not self._closing.wait(RETRY_S):
            try:
                device = self._open()
            except Exception as error:  # noqa: BLE001
                self._report(f"unplugged: {error.cause if isinstance(error, DeviceError) else repr(error)}")
            else:
                with self._changed:
                    self._health = CameraHealth(self._wiring.rate_hz, time.monotonic(), self._counts)
                    self._counts["reconnections"] += 1
                return device
        return None

    def _report(self, outage: str) -> None:
        with self._changed:
            self._outage = outage
