"""Reads a ROS 2 bag without ROS."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from rosbags.rosbag2 import Reader
from rosbags.typesys import Stores, get_typestore

from kemo_ros.conversion.topics import ARRAY, JOINT_STATE, RAW, Topics
from kemo_ros.errors import FileError, KemoError
from kemo_ros.images import rgb_of
from kemo_ros.robot import by_name
from kemo_ros.step import NS_PER_S

# The types that we read are the same in every distribution, and Humble's bags hold no definitions.
_TYPES = get_typestore(Stores.ROS2_JAZZY)


@dataclass
class Stream:
    """One camera, or one set of joints: several publishers may share a topic."""

    topic: str
    names: tuple[str, ...] = ()
    stamps_ns: list[int] = field(default_factory=list)  # 0 where the message has none
    received_ns: list[int] = field(default_factory=list)
    values: list[np.ndarray] = field(default_factory=list)  # of a camera, the first image only


def topic_types(path: Path) -> dict[str, str]:
    try:
        with Reader(path) as bag:
            return {it.topic: it.msgtype for it in bag.connections if it.msgcount}
    except Exception as error:
        raise _damaged(path, error) from error


def messages(path: Path, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
    """Each message's topic and time of receipt, with the message."""
    try:
        with Reader(path) as bag:
            wanted = [it for it in bag.connections if it.topic in topics]
            for it, received_ns, data in bag.messages(wanted) if wanted else ():
                yield it.topic, received_ns, _TYPES.deserialize_cdr(data, it.msgtype)
    except Exception as error:
        raise _damaged(path, error) from error


def _damaged(path: Path, error: Exception) -> FileError:
    """The storage and compression libraries under rosbags share no kind of error."""
    cause = str(error).partition("\n")[0]
    return FileError(
        path, f"is not a readable bag: {cause} (`ros2 bag reindex` may mend one that was cut short)"
    )


def scan(path: Path, topics: Topics) -> list[Stream]:
    """Every stamp and joint position, in the order of `topics`."""
    streams: dict[tuple[str, frozenset[str]], Stream] = {}
    for topic, received_ns, message in messages(path, topics.all):
        kind, names, values = message.__msgtype__, tuple[str, ...](), None
        if kind == JOINT_STATE:
            names, values = tuple(message.name), message.position
            if not len(values):
                continue  # velocities or efforts only
        elif kind == ARRAY:
            values = message.data
        if values is not None:
            names = names or tuple(f"{topic.strip('/')}/{index}" for index in range(len(values)))
        if (stream := streams.get(key := (topic, frozenset(names)))) is None:
            stream = streams[key] = Stream(topic, names, values=[image_of(message)] if values is None else [])
        if values is not None:
            stream.values.append(by_name(np.array(values), names, stream.names))
        stamp = None if kind == ARRAY else message.header.stamp
        stream.stamps_ns.append(stamp.sec * NS_PER_S + stamp.nanosec if stamp else 0)
        stream.received_ns.append(received_ns)
    if silent := set(topics.all) - {topic for topic, _ in streams}:
        raise KemoError(f"it has no positions or images on {', '.join(sorted(silent))}")
    return sorted(streams.values(), key=lambda stream: (topics.all.index(stream.topic), sorted(stream.names)))


def image_of(message: Any) -> np.ndarray:
    if message.__msgtype__ == RAW:
        return rgb_of(message.data, message.encoding, message.width, message.height, message.step)
    if not len(message.data) or (image := cv2.imdecode(message.data, cv2.IMREAD_COLOR)) is None:
        raise KemoError(f"a compressed image of format {message.format!r} does not decode as JPEG or PNG")
    # image_transport names the order of the channels that it gave to OpenCV.
    return image if "compressed rgb" in message.format else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
