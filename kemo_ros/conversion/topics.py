"""Which of a bag's topics are the joints, the commands and the cameras."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from kemo_ros.conversion.source import Hints
from kemo_ros.errors import KemoError, unknown

JOINT_STATE = "sensor_msgs/msg/JointState"
ARRAY = "std_msgs/msg/Float64MultiArray"
RAW, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"

_COMMAND = re.compile(r"command|cmd|action|target|goal|desired", re.IGNORECASE)
_HELD = "/held_command"  # our graph's note of where commands stopped
_LEADER = re.compile(r"leader|master|gello|teleop", re.IGNORECASE)
_PLAIN = re.compile(r"image(_\w+)?|compressed|colou?r|rgb|camera")
# Of one camera's topics, the best comes first.
_LESSER = re.compile(r"/(compressed|image_policy)$")


@dataclass(frozen=True)
class Topics:
    joints: Sequence[str]
    actions: Sequence[str]
    cameras: Mapping[str, str]  # by name

    @property
    def all(self) -> list[str]:
        return [*self.joints, *self.actions, *self.cameras.values()]


def choose_topics(types: Mapping[str, str], hints: Hints) -> Topics:
    """`types` holds the message type of every topic that has messages."""

    def having(*kinds: str) -> list[str]:
        return sorted(topic for topic, kind in types.items() if kind in kinds)

    states, vectors, images = having(JOINT_STATE), having(JOINT_STATE, ARRAY), having(RAW, COMPRESSED)
    joints = [_named(topic, states, "joint") for topic in hints.joints]
    actions = [_named(topic, vectors, "action") for topic in hints.actions]
    if not joints:
        free = [topic for topic in states if topic not in actions]
        joints = _only([it for it in free if not _COMMAND.search(it) and not _LEADER.search(it)], "--joints")
    if not joints:
        raise KemoError(
            f"no topic is plainly the joints; name one with --joints: {', '.join(states) or 'none'}"
        )
    if not actions:
        free = [topic for topic in vectors if topic not in joints and not topic.endswith(_HELD)]
        commands = [topic for topic in free if _COMMAND.search(topic)]
        others = [topic for topic in states if topic not in joints and _LEADER.search(topic)]
        actions = _only(commands or others, "--actions")
    cameras = {name: _named(topic, images, "camera") for name, topic in hints.cameras}
    if len(cameras) < len(hints.cameras):
        raise KemoError("--camera gives the same name twice")
    return Topics(joints, actions, cameras or _cameras([it for it in images if "depth" not in it.lower()]))


def _named(topic: str, valid: Collection[str], role: str) -> str:
    for name in (topic, f"/{topic}"):
        if name in valid:
            return name
    raise KemoError(unknown(f"{role} topic", topic, valid))


def _only(topics: list[str], flag: str) -> list[str]:
    if len(topics) > 1:
        raise KemoError(f"name the topics to use with {flag}, once for each; it has {', '.join(topics)}")
    return topics


def _cameras(topics: Sequence[str]) -> dict[str, str]:
    cameras: dict[str, str] = {}
    for topic in sorted(topics, key=lambda topic: (topic.endswith("policy"), bool(_LESSER.search(topic)))):
        parts = topic.rpartition("/cameras/")[2].strip("/").split("/")
        name = "_".join(dict.fromkeys(part for part in parts if not _PLAIN.fullmatch(part))) or "camera"
        best = cameras.setdefault(name, topic)
        if topic not in (best, f"{best}/compressed") and not topic.endswith("/image_policy"):
            raise KemoError(
                f"{best} and {topic} may be one camera; name those to use with --camera NAME=TOPIC"
            )
    return dict(sorted(cameras.items()))
