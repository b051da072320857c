"""Between messages and the library's arrays."""

import array
import dataclasses
from collections.abc import Sequence

import numpy as np
from builtin_interfaces.msg import Time
from sensor_msgs.msg import Image

from kemo_ros import msg
from kemo_ros.control.episode import Episode, Phase, Verdict
from kemo_ros.events.pictures import Images
from kemo_ros.images import rgb_of
from kemo_ros.memory.method import Recall
from kemo_ros.runtime.keyframes import Keyframe
from kemo_ros.step import NS_PER_S, Step


def time_msg(stamp_ns: int) -> Time:
    return Time(sec=stamp_ns // NS_PER_S, nanosec=stamp_ns % NS_PER_S)


def time_ns(stamp: Time) -> int:
    return stamp.sec * NS_PER_S + stamp.nanosec


def packed(typecode: str, values: np.ndarray | Sequence[float]) -> array.array:
    """The one type of sequence that rclpy takes without a loop in Python."""
    result = array.array(typecode)
    result.frombytes(np.ascontiguousarray(values, typecode).reshape(-1).view(np.uint8).data)
    return result


def image_msg(stamp_ns: int, camera: str, image: np.ndarray) -> Image:
    height, width = image.shape[:2]
    message = Image(height=height, width=width, encoding="rgb8", step=3 * width, data=packed("B", image))
    message.header.stamp, message.header.frame_id = time_msg(stamp_ns), camera
    return message


def image_array(message: Image) -> np.ndarray:
    """(height, width, 3) uint8 RGB."""
    return rgb_of(message.data, message.encoding, message.width, message.height, message.step)


def keyframe_of(message: msg.Keyframe) -> Keyframe[Images]:
    images = [image_array(image) for image in message.images]
    action, kind = np.array(message.action) if message.action else None, message.kind
    return Keyframe(
        message.id, images, np.array(message.joints), message.sampled, action, None if kind < 0 else kind
    )


def keyframe_msg(episode_id: int, keyframe: Keyframe[Step], cameras: Sequence[str]) -> msg.Keyframe:
    frames = zip(cameras, keyframe.frame.frames, strict=True)
    message = msg.Keyframe(
        episode_id=episode_id,
        id=keyframe.id,
        sampled=keyframe.sampled,
        joints=packed("d", keyframe.joints),
        action=packed("d", () if keyframe.action is None else keyframe.action),
        kind=-1 if keyframe.kind is None else keyframe.kind,
        images=[image_msg(frame.stamp_ns, camera, frame.value) for camera, frame in frames],
    )
    message.header.stamp = time_msg(keyframe.frame.stamp_ns)
    return message


def memory_msg(episode_id: int, model: str, recall: Recall, offered: int) -> msg.Memory:
    arrays = [
        msg.Tensor(name=name, shape=values.shape, data=packed("f", values))
        for name, values in recall.arrays.items()
    ]
    return msg.Memory(
        episode_id=episode_id, model=model, keyframe_ids=recall.keyframe_ids, offered=offered, arrays=arrays
    )


def recall_of(message: msg.Memory) -> Recall:
    arrays = {part.name: np.frombuffer(part.data, np.float32).reshape(part.shape) for part in message.arrays}
    return Recall(tuple(message.keyframe_ids), arrays)


def episode_msg(episode: Episode, task: msg.TaskStatus, graph: str) -> msg.Episode:
    fields = dataclasses.asdict(episode)
    return msg.Episode(start=time_msg(fields.pop("start_ns")), task=task, graph=graph, **fields)


def episode_of(message: msg.Episode) -> Episode:
    plain = ("id", "index", "revision", "teleop", "instruction", "last", "problem")
    return Episode(
        phase=Phase(message.phase),
        verdict=Verdict(message.verdict),
        start_ns=time_ns(message.start),
        **{name: getattr(message, name) for name in plain},
    )
