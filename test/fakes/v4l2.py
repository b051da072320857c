"""A CameraRig's webcams, behind a cv2.VideoCapture that behaves as OpenCV's V4L2 backend does."""

import time
from collections import deque
from pathlib import Path

import cv2
import numpy as np

from kemo_ros.devices.uvc import discovery

SELECT_TIMEOUT_S = 10
_BUFFERS = 4
_CONTROLS = {  # minimum, maximum, default
    cv2.CAP_PROP_AUTO_EXPOSURE: (1, 3, 3),
    cv2.CAP_PROP_EXPOSURE: (3, 2047, 250),
    cv2.CAP_PROP_GAIN: (0, 255, 0),
    cv2.CAP_PROP_AUTO_WB: (0, 1, 1),
    cv2.CAP_PROP_WB_TEMPERATURE: (2000, 6500, 4000),
}
streaming = {}  # captures by camera name
controls = {}  # by camera name: they stay as the last program left them
_jpegs = {}


class VideoCapture:
    rig = None

    def __init__(self, path, backend):
        assert backend == cv2.CAP_V4L2
        self._name = Path(path).read_text() if Path(path).exists() else None
        self._opened = self._name is not None and self._name not in streaming
        if not self._opened:
            return
        state = self.rig.state(self._name)
        self._connection, self._modes = state["connection"], state["modes"]
        self._frames = self.rig.frames(self._name)
        self._controls = controls.setdefault(self._name, {key: row[2] for key, row in _CONTROLS.items()})
        self._format, self._asked_size, self._new_size, self._rate_hz = None, (640, 480), {}, 30
        self._convert, self._pending, self._held, self._index = True, False, None, 0
        self.exposed_ns = {}  # by frame of the footage: when it was last exposed, in wall time
        self._negotiate()

    def _negotiate(self):
        """Stop the stream, and take the nearest mode. The rate last agreed is the one asked for."""
        self._stop()
        if self._format not in self._modes:
            self._format = "YUYV" if "YUYV" in self._modes else "MJPG"
        width, height = self._asked_size
        *self._size, self._rates = min(
            self._modes[self._format], key=lambda mode: abs(mode[0] - width) + abs(mode[1] - height)
        )
        self._set_rate(self._rate_hz)

    def _set_rate(self, rate_hz):
        self._rate_hz = min(self._rates, key=lambda offered: abs(offered - rate_hz))

    def isOpened(self):
        return self._opened

    def set(self, key, value):
        value = round(value)
        if key == cv2.CAP_PROP_FOURCC:
            self._format = value.to_bytes(4, "little").decode()
            self._negotiate()
        elif key in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT):
            self._new_size[key] = value
            if len(self._new_size) == 2:
                self._asked_size = [self._new_size.pop(side) for side in sorted(self._new_size)]
                self._negotiate()
        elif key == cv2.CAP_PROP_FPS:
            self._set_rate(value)
        elif key == cv2.CAP_PROP_CONVERT_RGB:
            self._convert = bool(value)
        elif key not in self._controls or self._automatic(key):
            return False
        else:
            self._controls[key] = min(max(value, _CONTROLS[key][0]), _CONTROLS[key][1])
        return True

    def _automatic(self, key):
        if key == cv2.CAP_PROP_EXPOSURE:
            return self._controls[cv2.CAP_PROP_AUTO_EXPOSURE] != 1
        return key == cv2.CAP_PROP_WB_TEMPERATURE and self._controls[cv2.CAP_PROP_AUTO_WB]

    def get(self, key):
        if key == cv2.CAP_PROP_POS_MSEC:
            return self._stamp_s * 1000 if streaming.get(self._name) is self else 0.0
        values = {
            cv2.CAP_PROP_FOURCC: int.from_bytes(self._format.encode(), "little"),
            cv2.CAP_PROP_FRAME_WIDTH: self._size[0],
            cv2.CAP_PROP_FRAME_HEIGHT: self._size[1],
            cv2.CAP_PROP_FPS: self._rate_hz,
        }
        return float((values | self._controls).get(key, -1))

    def _poll(self, timeout_s):
        """True once a buffer is full, False on a timeout, None if the camera is gone."""
        deadline_s = time.monotonic() + timeout_s
        while state := self.rig.connected(self._name, self._connection):
            now_s = time.monotonic()
            while (arrival_s := self._start_s + self._number / self._rate_hz) <= now_s:
                # With every buffer full, it is the new frames that are lost.
                room = len(self._full) + (self._held is not None) < _BUFFERS
                stride = state["stride"] if len(streaming) > state["stride_above"] else 1
                if room and state["fault"] != "silent" and self._number % stride == 0:
                    if state["fault"] != "frozen":
                        self._index = self._number % len(self._frames)
                    stamp_s = arrival_s - state["latency_s"]
                    self.exposed_ns[self._index] = round((stamp_s + self._wall_offset_s) * 1e9)
                    self._full.append((stamp_s * state["kernel_stamps"], self._index, state["fault"]))
                self._number += 1
            if self._full or now_s >= deadline_s:
                return bool(self._full)
            time.sleep(min(arrival_s, deadline_s) - now_s)
        return None

    def _dequeue(self):
        self._held = None
        if not self._poll(SELECT_TIMEOUT_S):
            return False
        self._stamp_s, *self._held = self._full.popleft()
        return True

    def grab(self):
        if self._pending:
            return True
        if streaming.get(self._name) is not self:
            if len(streaming) >= self.rig.state(self._name)["bus_slots"]:
                return False
            if self._format == "MJPG":
                self._encode()
            streaming[self._name] = self
            self._full, self._start_s, self._number = deque(), time.monotonic(), 1
            self._wall_offset_s = time.time() - time.monotonic()
            if not self._dequeue():  # the first frame is thrown away
                return False
        return self._dequeue()

    def _encode(self):
        """Ahead of time, since a real camera's compression costs the computer nothing."""
        key = self._frames.filename, Path(self._frames.filename).stat().st_mtime_ns
        if key not in _jpegs:
            options = [cv2.IMWRITE_JPEG_QUALITY, 85]
            options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422]
            _jpegs[key] = [cv2.imencode(".jpg", frame[..., ::-1], options)[1] for frame in self._frames]
        self._jpegs = _jpegs[key]

    def retrieve(self):
        (index, fault), self._held, self._pending = self._held, None, False
        if fault == "empty":
            return True, None
        if self._format != "MJPG":
            assert self._convert, "the raw layout is not modelled"
            return True, np.array(self._frames[index, ..., ::-1])
        data = self._jpegs[index][: len(self._jpegs[index]) // (2 if fault == "corrupt" else 1)]
        return True, cv2.imdecode(data, cv2.IMREAD_COLOR) if self._convert else data.reshape(1, -1).copy()

    def read(self):
        return self.retrieve() if self.grab() else (False, None)

    @staticmethod
    def waitAny(streams, timeoutNs=0):
        (capture,) = streams
        if streaming.get(capture._name) is not capture:
            capture._pending = capture.grab()
        ready = capture._poll(timeoutNs / 1e9 if timeoutNs > 0 else float("inf"))
        if ready is None:
            raise cv2.error("Error is reported for camera stream: 0")
        if ready:
            capture._pending = capture.grab()
        return ready, (0,) if ready else ()

    def _stop(self):
        if streaming.get(self._name) is self:
            del streaming[self._name]

    def release(self):
        self._stop()
        self._opened = False


def install(rig, patch):
    streaming.clear()
    controls.clear()
    patch(VideoCapture, "rig", rig)
    patch(cv2, "VideoCapture", VideoCapture)
    patch(discovery, "BY_PATH", rig.folder / "by-path")
    patch(discovery, "SYSFS", rig.folder / "sys")
