"""Bags and ALOHA files whose every value follows from its time, and ways to run and read a conversion."""

import hashlib
import json

import cv2
import h5py
import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from kemo_ros.cli.main import main
from kemo_ros.data.dataset import Dataset
from kemo_ros.data.frames import Frames

START_NS = 1_800_000_000_000_000_000
_STORE = get_typestore(Stores.ROS2_HUMBLE)


def colour(frame):
    return np.array([20 + frame * 12 % 216, 200, 40], np.uint8)


def picture(frame, size_px=(64, 48)):
    return np.full((*size_px[::-1], 3), colour(frame))


def _message(kind, time_s, **fields):
    stamp_ns = 0 if time_s is None else START_NS + round(time_s * 1e9)
    stamp = _STORE.types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
    return _STORE.types[f"sensor_msgs/msg/{kind}"](_STORE.types["std_msgs/msg/Header"](stamp, ""), **fields)


def joints(topic, rate_hz=100, names="ab", offset=0, span_s=(0, 2), stamped=True, delay_s=0.002):
    """The joint at letter n of the alphabet is at n + time + offset."""
    for time_s in np.arange(round(span_s[0] * rate_hz), round(span_s[1] * rate_hz) + 1) / rate_hz:
        position, none = np.array([ord(name) - ord("a") + time_s + offset for name in names]), np.zeros(0)
        fields = {"name": list(names), "position": position, "velocity": none, "effort": none}
        yield topic, time_s + delay_s, _message("JointState", time_s if stamped else None, **fields)


def array_commands(topic, rate_hz=50):
    layout = _STORE.types["std_msgs/msg/MultiArrayLayout"]([], 0)
    for time_s in np.arange(2 * rate_hz + 1) / rate_hz:
        yield (
            topic,
            time_s + 0.002,
            _STORE.types["std_msgs/msg/Float64MultiArray"](layout, np.full(2, time_s)),
        )


def camera(topic, rate_hz=10, encoding="rgb8", size_px=(64, 48), frames=None):
    """Each frame is logged 0.3 s after it was captured."""
    for frame in frames or range(2 * rate_hz + 1):
        image, time_s = picture(frame, size_px), frame / rate_hz
        image = image if encoding == "rgb8" else image[..., ::-1].copy()
        if encoding in ("jpeg", "png"):
            data = cv2.imencode(f".{encoding}", image)[1].ravel()
            message = _message(
                "CompressedImage", time_s, format=f"rgb8; {encoding} compressed bgr8", data=data
            )
        else:
            shape = {"width": size_px[0], "height": size_px[1], "step": 3 * size_px[0], "is_bigendian": 0}
            message = _message("Image", time_s, encoding=encoding, data=image.ravel(), **shape)
        yield topic, time_s + 0.3, message


def write_bag(path, *streams, storage="MCAP"):
    connections = {}
    with Writer(path, version=8, storage_plugin=StoragePlugin[storage]) as bag:
        for topic, time_s, message in sorted(
            (it for stream in streams for it in stream), key=lambda it: it[1]
        ):
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = bag.add_connection(topic, kind, typestore=_STORE)
            bag.write(connections[topic], START_NS + round(time_s * 1e9), _STORE.serialize_cdr(message, kind))
    return path


def aloha_values(seed, length):
    """Positions, velocities and actions."""
    return np.random.default_rng(seed).normal(size=(3, length, 14)).astype(np.float32)


def write_aloha(path, seed=0, length=12, compressed=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["observations/qpos"], file["observations/qvel"], file["action"] = aloha_values(seed, length)
        images = [picture(frame) for frame in range(length)]
        if compressed:  # as Mobile ALOHA does: RGB straight into OpenCV, then padded with zeros
            encoded = [cv2.imencode(".jpg", image)[1].ravel() for image in images]
            file["compress_len"] = [[len(it) for it in encoded]]
            images = [np.pad(it, (0, 2000 - len(it))) for it in encoded]
        file["observations/images/cam_high"] = images
    return path


class Data:
    """Runs `kemo data`."""

    def __init__(self, capsys):
        self._capsys = capsys

    def _run(self, *arguments):
        self._capsys.readouterr()
        return main(["data", *map(str, arguments), "--json"]), self._capsys.readouterr()

    def convert(self, *arguments):
        """Returns the notes."""
        code, printed = self._run("convert", *arguments)
        assert code == 0, printed.err
        return "\n".join(problem["message"] for problem in json.loads(printed.out)["problems"])

    def check(self, root):
        code, printed = self._run("check", root)
        problems = json.loads(printed.out)["problems"]
        assert code == bool(problems)
        return [(problem["episode"], problem["kind"], problem["message"]) for problem in problems]

    def refusal(self, *arguments):
        code, printed = self._run(*arguments)
        assert (code, printed.out, printed.err.count("\n")) == (2, "", 1)
        return printed.err


def images_of(root, episode=0, step=1):
    """(frames, cameras, height, width, 3)."""
    dataset = Dataset(root)
    with Frames(dataset, dataset.episode(episode)) as frames:
        return np.array([frames.raw(index) for index in range(0, dataset.episode(episode).length, step)])


def assert_shows(images, frames):
    np.testing.assert_allclose(images.mean(axis=(1, 2)), [colour(frame) for frame in frames], atol=5)


def fingerprint(root):
    return {path: path.is_file() and hashlib.sha256(path.read_bytes()).digest() for path in root.rglob("*")}
