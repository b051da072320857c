"""Between messages and the library's arrays."""

import array
import dataclasses
from collections.abc import Sequence

import cv2
import numpy as np
from builtin_interfaces.msg import Time
from sensor_msgs.msg import Image, JointState

from kemo_ros import msg
from kemo_ros.control.episode import Episode, Phase, Verdict
from kemo_ros.errors import KemoError, unknown
from kemo_ros.memory.method import Recall
from kemo_ros.robot import by_name
from kemo_ros.step import NS_PER_S

# Channels, and the conversion to RGB.
_ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
}


def time_msg(stamp_ns: int) -> Time:
    return Time(sec=stamp_ns // NS_PER_S, nanosec=stamp_ns % NS_PER_S)


def time_ns(stamp: Time) -> int:
    return stamp.sec * NS_PER_S + stamp.nanosec


def packed(typecode: str, values: np.ndarray | Sequence[float]) -> array.array:
    """The one type of sequence that rclpy takes without a loop in Python."""
    result = array.array(typecode)
    result.frombytes(np.ascontiguousarray(values, typecode).reshape(-1).view(np.uint8).data)
    return result


def joints_msg(stamp_ns: int, names: Sequence[str], positions: np.ndarray) -> JointState:
    message = JointState(name=names, position=packed("d", positions))
    message.header.stamp = time_msg(stamp_ns)
    return message


def joint_positions(message: JointState, names: Sequence[str]) -> np.ndarray:
    positions = by_name(np.frombuffer(message.position), message.name, names)
    if not np.isfinite(positions).all():
        raise KemoError("a position is not finite")
    return positions


def image_msg(stamp_ns: int, camera: str, image: np.ndarray) -> Image:
    height, width = image.shape[:2]
    message = Image(height=height, width=width, encoding="rgb8", step=3 * width, data=packed("B", image))
    message.header.stamp, message.header.frame_id = time_msg(stamp_ns), camera
    return message


def image_array(message: Image) -> np.ndarray:
    """(height, width, 3) uint8 RGB."""
    if message.encoding not in _ENCODINGS:
        raise KemoError(unknown("image encoding", message.encoding, _ENCODINGS))
    (channels, conversion), height, width = _ENCODINGS[message.encoding], message.height, message.width
    if not 0 < width * channels <= message.step or not 0 < height * message.step == len(message.data):
        raise KemoError(f"{len(message.data)} bytes are not a {width}x{height} {message.encoding} image")
    rows = np.frombuffer(message.data, np.uint8).reshape(height, -1)
    image = rows[:, : width * channels].reshape(height, width, channels)
    return image if conversion is None else cv2.cvtColor(image, conversion)


def memory_msg(episode_id: int, model: str, recall: Recall) -> msg.Memory:
    arrays = [
        msg.Tensor(name=name, shape=values.shape, data=packed("f", values))
        for name, values in recall.arrays.items()
    ]
    return msg.Memory(episode_id=episode_id, model=model, keyframe_ids=recall.keyframe_ids, arrays=arrays)


def recall_of(message: msg.Memory) -> Recall:
    arrays = {part.name: np.frombuffer(part.data, np.float32).reshape(part.shape) for part in message.arrays}
    return Recall(tuple(message.keyframe_ids), arrays)


def episode_msg(episode: Episode, task: msg.TaskStatus) -> msg.Episode:
    fields = dataclasses.asdict(episode)
    return msg.Episode(start=time_msg(fields.pop("start_ns")), task=task, **fields)


def episode_of(message: msg.Episode) -> Episode:
    plain = ("id", "index", "revision", "teleop", "instruction", "last", "problem")
    return Episode(
        phase=Phase(message.phase),
        verdict=Verdict(message.verdict),
        start_ns=time_ns(message.start),
        **{name: getattr(message, name) for name in plain},
    )
