"""A CameraRig's RealSenses, as software devices in the real SDK.

Software devices cannot be listed, unplugged or reset, so those calls alone are replaced.
"""

import atexit
import itertools
import threading
import time

import pyrealsense2 as rs

EXPOSURE_S = 0.008
_OPTIONS = {  # minimum, maximum, step, default
    rs.option.global_time_enabled: (0, 1, 1, 0),
    rs.option.enable_auto_exposure: (0, 1, 1, 1),
    rs.option.enable_auto_white_balance: (0, 1, 1, 1),
    rs.option.white_balance: (2800, 6500, 10, 4600),
    rs.option.gain: (0, 128, 1, 64),
}
_RGB_OPTIONS = {rs.option.exposure: (1, 10000, 1, 156), rs.option.auto_exposure_priority: (0, 1, 1, 1)}
_STEREO_OPTIONS = {rs.option.exposure: (1, 165000, 1, 33000), rs.option.depth_units: (0, 1, 0, 0.0001)}
_ids = itertools.count(1)
cameras = {}  # by serial


class SoftwareCamera:
    def __init__(self, rig, state):
        self.rig, self.name, self.connection = rig, state["name"], state["connection"]
        self.exposed_ns = {}  # by frame of the footage: when it was last exposed
        self.device = rs.software_device()
        self.device.register_info(rs.camera_info.name, f"RealSense {state['model']}")
        self.device.register_info(rs.camera_info.serial_number, state["serial"])
        self.device.register_info(rs.camera_info.asic_serial_number, "9" + state["serial"][1:])
        self.device.register_info(rs.camera_info.usb_type_descriptor, state["usb"])
        height, width = rig.frames(self.name).shape[1:3]
        stereo = self.device.add_sensor("Stereo Module")
        _add_stream(stereo, rs.stream.depth, rs.format.z16, 2, width, height, state["rate_hz"])
        self.sensor = stereo if state["model"] == "D405" else self.device.add_sensor("RGB Camera")
        for option, limits in (
            _OPTIONS | (_STEREO_OPTIONS if self.sensor is stereo else _RGB_OPTIONS)
        ).items():
            span = rs.option_range()
            span.min, span.max, span.step, span.default = limits
            self.sensor.add_option(option, span, True)
        for layout, rate_hz in itertools.product((rs.format.rgb8, rs.format.bgr8), (state["rate_hz"], 6)):
            _add_stream(self.sensor, rs.stream.color, layout, 3, width, height, rate_hz)

    def start(self):
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._stream, daemon=True)
        self._thread.start()
        atexit.register(self.stop)

    def stop(self):
        self._stopping.set()
        self._thread.join()
        atexit.unregister(self.stop)

    def _stream(self):
        profile = self.sensor.get_active_streams()[0].as_video_stream_profile()
        frames, start_s, index = self.rig.frames(self.name), time.time(), 0
        for number in itertools.count(1):
            arrival_s = start_s + number / profile.fps()
            if self._stopping.wait(arrival_s - time.time()):
                return
            if not (state := self.rig.connected(self.name, self.connection)):
                return
            if state["fault"] == "silent" or number % state["stride"]:
                continue
            index = index if state["fault"] == "frozen" else number % len(frames)
            self.exposed_ns[index] = round((arrival_s - state["latency_s"]) * 1e9)
            frame = rs.software_video_frame()
            frame.pixels = (
                frames[index] if profile.format() == rs.format.rgb8 else frames[index, ..., ::-1].copy()
            )
            frame.bpp, frame.stride, frame.profile, frame.frame_number = (
                3,
                3 * profile.width(),
                profile,
                number,
            )
            self._stamp(frame, state, arrival_s)
            self.sensor.on_video_frame(frame)

    def _stamp(self, frame, state, arrival_s):
        readout_s = arrival_s - state["latency_s"] + EXPOSURE_S / 2
        camera_us = round(readout_s * 1e6) % 2**32
        domain = state["domain"]
        if domain == "global_time" and not self.sensor.get_option(rs.option.global_time_enabled):
            domain = "hardware_clock"
        frame.domain = getattr(rs.timestamp_domain, domain)
        frame.timestamp = {
            "global_time": (readout_s + state["clock_error_s"]) * 1000,
            "hardware_clock": camera_us / 1000,
            "system_time": arrival_s * 1000,
        }[domain]
        metadata = {"time_of_arrival": arrival_s * 1000}
        if state["kernel_stamps"]:
            metadata["backend_timestamp"] = readout_s * 1000
        if domain != "system_time":
            metadata |= {"frame_timestamp": camera_us, "sensor_timestamp": camera_us - EXPOSURE_S / 2 * 1e6}
        for key, value in metadata.items():
            self.sensor.set_metadata(getattr(rs.frame_metadata_value, key), int(value))


def _add_stream(sensor, kind, layout, bytes_per_pixel, width, height, rate_hz):
    stream = rs.video_stream()
    stream.type, stream.fmt, stream.bpp, stream.uid = kind, layout, bytes_per_pixel, next(_ids)
    stream.width, stream.height, stream.fps = width, height, rate_hz
    sensor.add_video_stream(stream)


class _DeviceList(list):
    def __getitem__(self, index):
        if (device := super().__getitem__(index)) is None:
            raise RuntimeError("failed to set power state")
        return device


def install(rig, patch):
    real_start, real_stop = rs.sensor.start, rs.sensor.stop
    owners = {}  # by the id of a stream profile, which no two software cameras share
    cameras.clear()

    def query_devices(context):
        result = _DeviceList()
        for state in map(rig.state, rig.names()):
            if state["driver"] == "realsense" and state["plugged"]:
                camera = cameras.get(state["serial"])
                if not camera or camera.connection != state["connection"]:
                    camera = cameras[state["serial"]] = SoftwareCamera(rig, state)
                    owners.update({p.unique_id(): camera for s in camera.device.sensors for p in s.profiles})
                result.append(None if state["fault"] == "hung" else camera.device)
        return result

    def owner(sensor):
        return owners[sensor.profiles[0].unique_id()]

    def is_connected(device):
        camera = owner(device.sensors[0])
        return bool(rig.connected(camera.name, camera.connection))

    def hardware_reset(device):
        name = owner(device.sensors[0]).name
        rig.plug(name, resets=rig.state(name)["resets"] + 1)

    def start(sensor, queue):
        real_start(sensor, queue)
        owner(sensor).start()

    def stop(sensor):
        owner(sensor).stop()
        real_stop(sensor)
        if not is_connected(owner(sensor).device):
            raise RuntimeError("xioctl(VIDIOC_STREAMOFF) failed Last Error: No such device")

    patch(rs.context, "query_devices", query_devices)
    patch(rs.device, "is_connected", is_connected)
    patch(rs.device, "hardware_reset", hardware_reset)
    patch(rs.sensor, "start", start)
    patch(rs.sensor, "stop", stop)
