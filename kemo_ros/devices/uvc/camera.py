"""A UVC camera's stream."""

import math
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from kemo_ros.devices.camera_errors import label, require_setting, unplugged
from kemo_ros.devices.interfaces import CameraDevice, Capture, DeviceError, Finding
from kemo_ros.devices.uvc import jpeg
from kemo_ros.devices.uvc.discovery import describe, find_port
from kemo_ros.robot import Robot
from kemo_ros.wiring.camera import Camera

_MJPG = int.from_bytes(b"MJPG", "little")
_MANUAL_EXPOSURE, _AUTO_EXPOSURE = 1, 3  # V4L2's menu entries
_OLDEST_BUFFER_NS = 60 * 10**9  # beyond this, a buffer's time is on another clock


class UvcCamera(CameraDevice):
    def __init__(self, wiring: Camera, robot: Robot, calibration: Path) -> None:
        self._wiring, self.counters = wiring, Counter()
        self._capture = cv2.VideoCapture(str(find_port(wiring)), cv2.CAP_V4L2)
        try:
            if not self._capture.isOpened():
                next_step = "close any program that uses it, and check that the path ends in video-index0"
                raise DeviceError(label(wiring), f"{wiring.port} will not open", next_step)
            self._set_mode()
            self._set_picture()
            # Streaming, and so the claim on USB bandwidth, starts only here.
            if not self._capture.grab():
                next_step = "replug it; if its USB bus is full, move it to another or lower its size or rate"
                raise DeviceError(label(wiring), "it opens but sends no frames", next_step)
        except BaseException:
            self.close()
            raise

    def _set_mode(self) -> None:
        wiring, capture = self._wiring, self._capture
        # In this order: raw formats win by default, and the low rate agreed for them would carry over.
        capture.set(cv2.CAP_PROP_FOURCC, _MJPG)
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, wiring.width_px)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, wiring.height_px)
        capture.set(cv2.CAP_PROP_FPS, wiring.rate_hz)
        size = capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
        rate_hz = capture.get(cv2.CAP_PROP_FPS)
        if size != (wiring.width_px, wiring.height_px) or not math.isclose(
            rate_hz, wiring.rate_hz, rel_tol=0.02
        ):
            cause = (
                f"asked for {wiring.width_px}x{wiring.height_px} at {wiring.rate_hz} Hz, "
                f"it gives {size[0]:g}x{size[1]:g} at {rate_hz:g} Hz"
            )
            next_step = f"choose a mode from `v4l2-ctl --list-formats-ext -d {wiring.port}`"
            raise DeviceError(label(wiring), cause, next_step)
        # Decoding here goes straight to RGB, and lets a damaged frame be seen.
        self._compressed = capture.get(cv2.CAP_PROP_FOURCC) == _MJPG
        capture.set(cv2.CAP_PROP_CONVERT_RGB, int(not self._compressed))

    def _set_picture(self) -> None:
        wiring, capture = self._wiring, self._capture
        # Settings outlive the program that made them, so the defaults are written too.
        capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, _MANUAL_EXPOSURE if wiring.exposure_ms else _AUTO_EXPOSURE)
        capture.set(cv2.CAP_PROP_AUTO_WB, int(wiring.white_balance_k is None))
        for key, control, value in (
            ("exposure_ms", cv2.CAP_PROP_EXPOSURE, wiring.exposure_ms and round(wiring.exposure_ms * 10)),
            ("gain", cv2.CAP_PROP_GAIN, wiring.gain),
            ("white_balance_k", cv2.CAP_PROP_WB_TEMPERATURE, wiring.white_balance_k),
        ):
            if value is not None:
                capture.set(control, value)
                require_setting(wiring, key, value, capture.get(control))

    def read(self, timeout_s: float) -> Capture | None:
        if not self._capture.isOpened():  # waitAny would crash the process
            raise DeviceError(label(self._wiring), "closed", "open it again")
        try:
            # grab() would wait 10 s on a dead camera. Here a timeout of 0 would mean for ever.
            ready, _ = cv2.VideoCapture.waitAny([self._capture], max(1, round(timeout_s * 1e9)))
        except cv2.error as error:
            raise unplugged(self._wiring) from error
        if not ready:
            return None
        stamp_ns, image = self._exposed_ns(), self._decode()
        if image is None or image.shape != (self._wiring.height_px, self._wiring.width_px, 3):
            self.counters["damaged frames"] += 1
            return None
        return Capture(stamp_ns, image)

    def _exposed_ns(self) -> int:
        """V4L2 stamps each buffer on the monotonic clock."""
        buffer_ns = round(self._capture.get(cv2.CAP_PROP_POS_MSEC) * 1e6)
        now_ns, age_ns = time.time_ns(), time.monotonic_ns() - buffer_ns
        if buffer_ns and 0 <= age_ns < _OLDEST_BUFFER_NS:
            return now_ns - age_ns
        self.counters["frames stamped on arrival"] += 1
        return now_ns

    def _decode(self) -> np.ndarray | None:
        _, data = self._capture.retrieve()
        if data is None:  # an empty buffer, which OpenCV reports as a success
            return None
        return jpeg.decode(data) if self._compressed else cv2.cvtColor(data, cv2.COLOR_BGR2RGB)

    def close(self) -> None:
        self._capture.release()


DEVICE = UvcCamera


def examine(wiring: Camera, robot: Robot, calibration: Path) -> list[Finding]:
    return [Finding(label(wiring), describe(find_port(wiring)))]
