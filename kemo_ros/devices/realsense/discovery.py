"""Finds a RealSense by serial, and the colour mode that the robot file asks for."""

from typing import Any

import pyrealsense2 as rs

from kemo_ros.devices.camera_errors import label, not_attached
from kemo_ros.devices.interfaces import DeviceError
from kemo_ros.wiring.camera import Camera


def _info(device: Any, field: Any) -> str:
    return device.get_info(field) if device.supports(field) else "unknown"


def describe(device: Any) -> str:
    fields = rs.camera_info.name, rs.camera_info.serial_number, rs.camera_info.usb_type_descriptor
    return "{} {} on USB {}".format(*(_info(device, field) for field in fields))


def find_device(wiring: Camera) -> Any:
    """Enumerates afresh, since a reset or a replug leaves every handle invalid."""
    devices, attached = rs.context().query_devices(), []
    for index in range(len(devices)):
        try:
            device = devices[index]
        except RuntimeError as error:  # one hung or forbidden camera must not hide the rest
            attached.append(f"one that does not answer ({error}; are librealsense's udev rules installed?)")
            continue
        serial = _info(device, rs.camera_info.serial_number)
        if serial == wiring.serial:
            return device
        if _info(device, rs.camera_info.asic_serial_number) == wiring.serial:
            cause = f"{wiring.serial} is the ASIC serial of {describe(device)}"
            raise DeviceError(label(wiring), cause, f'write serial: "{serial}" in the robot file')
        attached.append(describe(device))
    raise not_attached(wiring, attached)


def find_mode(wiring: Camera, device: Any) -> tuple[Any, Any]:
    """The sensor and its profile. Every sensor is searched: a D405's colour comes from its stereo module."""
    modes = {}
    for sensor in device.query_sensors():
        for profile in sensor.get_stream_profiles():
            if profile.stream_type() == rs.stream.color and profile.format() == rs.format.rgb8:
                video = profile.as_video_stream_profile()
                modes[video.width(), video.height(), video.fps()] = sensor, profile
    wanted = wiring.width_px, wiring.height_px, wiring.rate_hz
    if wanted in modes:
        return modes[wanted]
    near = [mode for mode in modes if mode[:2] == wanted[:2] or mode[2] == wanted[2]] or list(modes)
    offered = ", ".join("{}x{} at {} Hz".format(*mode) for mode in sorted(near)) or "no colour"
    cause = "{} has no {}x{} at {} Hz (it offers {})".format(describe(device), *wanted, offered)
    usb2 = _info(device, rs.camera_info.usb_type_descriptor).startswith("2")
    raise DeviceError(
        label(wiring), cause, f"{'use a USB 3 port and cable, or ' * usb2}choose a mode it offers"
    )
