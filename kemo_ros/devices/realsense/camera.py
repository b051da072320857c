"""A RealSense's colour stream, read from its sensor directly: one stream needs no pipeline or syncer."""

import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyrealsense2 as rs

from kemo_ros.devices.camera_errors import label, require_setting, unplugged
from kemo_ros.devices.interfaces import CameraDevice, Capture, DeviceError, Finding
from kemo_ros.devices.realsense.discovery import describe, find_device, find_mode
from kemo_ros.robot import Robot
from kemo_ros.wiring.camera import Camera

_QUEUE_FRAMES = 4  # of the SDK's pool of 16; when full, the oldest goes
_LONGEST_TRANSFER_MS = 1000
_METADATA = rs.frame_metadata_value


class RealSense(CameraDevice):
    def __init__(self, wiring: Camera, robot: Robot, calibration: Path) -> None:
        self._wiring, self.counters = wiring, Counter()
        self._frames = rs.frame_queue(_QUEUE_FRAMES)
        try:
            self._device = find_device(wiring)
            sensor, profile = find_mode(wiring, self._device)
            with ExitStack() as undo:
                sensor.open(profile)  # first, so that a camera in use elsewhere keeps its settings
                undo.callback(sensor.close)
                self._configure(sensor)
                sensor.start(self._frames)
                undo.callback(sensor.stop)
                self._undo = undo.pop_all()
        except RuntimeError as error:
            cause = f"it will not start: {' '.join(str(error).split())}"
            raise DeviceError(label(wiring), cause, "close any program that uses it, or replug it") from error

    def _configure(self, sensor: Any) -> None:
        wiring, option = self._wiring, rs.option
        # Settings outlive the program that made them, so the defaults are written too.
        switches = {
            option.global_time_enabled: True,
            option.auto_exposure_priority: False,  # or dim light lowers the rate
            option.enable_auto_exposure: wiring.exposure_ms is None,
            option.enable_auto_white_balance: wiring.white_balance_k is None,
        }
        for switch, on in switches.items():
            if sensor.supports(switch):
                sensor.set_option(switch, on)
        # A stereo module counts exposure in microseconds, an RGB sensor in hundreds of them.
        exposure = wiring.exposure_ms and round(
            wiring.exposure_ms * (1000 if sensor.is_depth_sensor() else 10)
        )
        for key, control, value in (
            ("exposure_ms", option.exposure, exposure),
            ("gain", option.gain, wiring.gain),
            ("white_balance_k", option.white_balance, wiring.white_balance_k),
        ):
            if value is not None:
                limits = sensor.get_option_range(control)
                sensor.set_option(control, min(max(value, limits.min), limits.max))
                require_setting(wiring, key, value, sensor.get_option(control))

    def read(self, timeout_s: float) -> Capture | None:
        arrived, frame = self._frames.try_wait_for_frame(round(timeout_s * 1000))
        if arrived:
            # A view would keep its frame out of the pool, and starve the stream.
            return Capture(round(self._exposed_ms(frame) * 1e6), np.array(frame.get_data()))
        if not self._device.is_connected():
            raise unplugged(self._wiring)
        return None

    def _exposed_ms(self, frame: Any) -> float:
        """The best wall time that the frame carries, and that fits with when it arrived."""

        def metadata(field: Any) -> int:
            return frame.get_frame_metadata(field) if frame.supports_frame_metadata(field) else 0

        arrival_ms = metadata(_METADATA.time_of_arrival) or time.time() * 1000
        # The kernel's buffer time, in milliseconds whatever the SDK's header says. It serves the other two
        # domains: hardware_clock is the camera's own, and system_time is mere arrival.
        candidates_ms: list[float] = [metadata(_METADATA.backend_timestamp)]
        if frame.get_frame_timestamp_domain() == rs.timestamp_domain.global_time:
            middle_us = metadata(_METADATA.sensor_timestamp)  # of the exposure; the stamp is of the readout
            early_us = metadata(_METADATA.frame_timestamp) - middle_us if middle_us else 0
            candidates_ms.insert(0, frame.get_timestamp() - early_us / 1000)
        for stamp_ms in candidates_ms:
            if -2 < arrival_ms - stamp_ms < _LONGEST_TRANSFER_MS:  # metadata is cut to whole milliseconds
                return stamp_ms
        self.counters["frames stamped on arrival"] += 1
        return arrival_ms

    def reset(self) -> None:
        self._device.hardware_reset()

    def close(self) -> None:
        try:
            self._undo.close()
        except RuntimeError:  # an unplugged or rebooting camera has stopped already
            self.counters["failed stops"] += 1


DEVICE = RealSense


def examine(wiring: Camera, robot: Robot, calibration: Path) -> list[Finding]:
    return [Finding(label(wiring), describe(find_device(wiring)))]
