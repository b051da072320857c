"""Cameras that exist only as files in a folder, so that a test can unplug one under another process.

rig = CameraRig(tmp_path / "cameras")
entry = rig.add("overhead", "realsense", footage(video))  # for the robot file's `cameras`
subprocess.Popen(command, env=os.environ | rig.environment())  # or, in this process, rig.install(monkeypatch)
rig.unplug("overhead")
"""

import itertools
import json
import os
import time
from pathlib import Path

import av
import cv2
import numpy as np

_BITS = 12


def footage(video, count=90, size=(640, 480)):
    """The first RGB frames of a video file."""
    with av.open(str(video)) as file:
        frames = itertools.islice(file.decode(video=0), count)
        return [cv2.resize(frame.to_ndarray(format="rgb24"), size) for frame in frames]


def plain(colour=(200, 90, 30), count=16, size=(128, 96)):
    return [np.full((size[1], size[0], 3), colour, np.uint8)] * count


def frame_index(image):
    """Which frame of its footage an image is. Each has that in its top left corner, so none are equal."""
    return sum(int(image[4, 8 * bit + 4].mean() > 127) << bit for bit in range(_BITS))


def _numbered(frames):
    frames = np.array(frames)
    for index, frame in enumerate(frames):
        for bit in range(_BITS):
            frame[:8, 8 * bit : 8 * bit + 8] = 255 * (index >> bit & 1)
    return frames


class CameraRig:
    def __init__(self, folder):
        self.folder = Path(folder)
        for part in ("by-path", "by-id", "sys"):
            (self.folder / part).mkdir(parents=True, exist_ok=True)

    def add(self, name, driver, frames, rate_hz=30, **traits):
        """Attach a camera that loops `frames`. `traits` override the entries below."""
        number = len(self.names())
        height, width = frames[0].shape[:2]
        self.show(name, frames)
        camera = {
            "name": name,
            "driver": driver,
            "serial": f"0412220765{number:02}",
            "plugged": False,
            "connection": 0,  # counts plug-ins; a handle is good for one
            "fault": None,  # silent, frozen, corrupt, empty or hung, until a replug or a reset
            "stride": 1,  # only every so many frames arrive
            "latency_s": 0.02,  # from exposure to arrival
            "resets": 0,
            "rate_hz": rate_hz,
            # RealSense
            "model": "D435",
            "usb": "3.2",
            "domain": "global_time",
            "clock_error_s": 0,
            "kernel_stamps": True,
            # UVC
            "node": f"video{2 * number}",
            "modes": {"YUYV": [[width, height, [5]]], "MJPG": [[width, height, [5, rate_hz]]]},
            "bus_slots": 99,  # how many cameras of this process can stream before it finds the bus full
            "stride_above": 0,  # `stride` applies only while more cameras than this stream
        }
        self._write(camera | traits)
        self.plug(name)
        serial = self.state(name)["serial"]
        binding = {"serial": serial} if driver == "realsense" else {"port": str(self.port(name))}
        return {
            "name": name,
            "driver": driver,
            "width_px": width,
            "height_px": height,
            "rate_hz": rate_hz,
        } | binding

    def show(self, name, frames):
        """Change the footage, from the next time the camera is opened."""
        np.save(self.folder / "draft.npy", _numbered(frames))
        (self.folder / "draft.npy").replace(self.folder / f"{name}.npy")

    def frames(self, name):
        return np.load(self.folder / f"{name}.npy", mmap_mode="r")

    def names(self):
        return sorted(path.stem for path in self.folder.glob("*.json"))

    def state(self, name):
        return json.loads((self.folder / f"{name}.json").read_bytes())

    def change(self, name, **traits):
        self._write(self.state(name) | traits)

    def _write(self, camera):
        draft = self.folder / f"{camera['name']}.{os.getpid()}.draft"
        draft.write_text(json.dumps(camera))
        draft.replace(self.folder / f"{camera['name']}.json")

    def port(self, name):
        return self.folder / "by-path" / f"pci-0000:00:14.0-usb-0:{name}:1.0-video-index0"

    def unplug(self, name):
        self.change(name, plugged=False)
        self.port(name).unlink(missing_ok=True)

    def plug(self, name, **traits):
        camera = self.state(name) | {"plugged": True, "fault": None} | traits
        self._write(camera | {"connection": camera["connection"] + 1})
        if camera["driver"] == "uvc":
            self._announce(name, camera["node"], camera["serial"])

    def _announce(self, name, node, serial):
        """Make the entries that the kernel and udev would."""
        usb = self.folder / "usb" / name
        (usb / "interface").mkdir(parents=True, exist_ok=True)
        attributes = {"product": "Webcam", "busnum": 1, "speed": 480, "idVendor": "046d", "serial": serial}
        for key, value in attributes.items():
            (usb / key).write_text(f"{value}\n")
        (self.folder / node).write_text(name)
        (self.folder / "sys" / node).mkdir(exist_ok=True)
        for link, target in (
            (self.folder / "sys" / node / "device", usb / "interface"),
            (self.folder / "by-id" / f"usb-Webcam_{serial}-video-index0", self.folder / node),
            (self.port(name), self.folder / node),
        ):
            link.unlink(missing_ok=True)
            link.symlink_to(target)

    def connected(self, name, connection):
        """The camera's state, or None if it has been unplugged since that connection."""
        camera = self.state(name)
        return camera if camera["plugged"] and camera["connection"] == connection else None

    def environment(self):
        """Variables that put these cameras before any Python process."""
        paths = (str(Path(__file__).parent / "camera_site"), os.environ.get("PYTHONPATH"))
        return {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "FAKE_CAMERAS": str(self.folder)}

    def install(self, monkeypatch):
        from fakes import realsense, v4l2

        realsense.install(self, monkeypatch.setattr)
        v4l2.install(self, monkeypatch.setattr)


def eventually(condition, timeout_s=20):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.01)
    return result
