"""Sensor streams on topics: publishing a camera's frames, and turning topics back into steps."""

import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kemo_ros.control.episode import Episode
from kemo_ros.control.pilot import SILENT_S
from kemo_ros.errors import KemoError
from kemo_ros.images import fit_square
from kemo_ros.nodes import topics
from kemo_ros.nodes.base import KemoNode
from kemo_ros.nodes.convert import image_array, image_msg, time_ns
from kemo_ros.nodes.joint_wire import JointWire
from kemo_ros.nodes.topics import Topic
from kemo_ros.step import COMMANDS, JOINTS, NS_PER_S, Step, StepSampler

_Reader = Callable[[Any], tuple[int, np.ndarray]]


def _read_image(message: Any) -> tuple[int, np.ndarray]:
    return time_ns(message.header.stamp), image_array(message)


class FramePublisher:
    def __init__(self, node: KemoNode, camera: str) -> None:
        self._node, self._camera, self._size_px = node, camera, node.run.image_px
        self._raw = node.publisher(topics.image_raw(camera))
        self._policy = node.publisher(topics.image_policy(camera))

    def publish(self, stamp_ns: int, image: np.ndarray) -> None:
        if stamp_ns <= 0:  # taken before the clock was set
            return
        if self._policy.get_subscription_count():
            self._policy.publish(image_msg(stamp_ns, self._camera, fit_square(image, self._size_px)))
        if self._raw.get_subscription_count():
            self._raw.publish(image_msg(stamp_ns, self._camera, image))
        self._node.newest_frame_ns = stamp_ns
        self._node.counts[f"{self._camera}_frames"] += 1


class Steps:
    """Calls `on_step` for each step of an open episode."""

    def __init__(
        self,
        node: KemoNode,
        on_step: Callable[[Step], None],
        joint_names: Sequence[str],
        cameras: Sequence[str],
        image_topic: Callable[[str], Topic] = topics.image_policy,
        commands: bool = False,
    ) -> None:
        self._node, self._on_step = node, on_step
        joints = JointWire(joint_names).read
        streams: dict[str, tuple[Topic, _Reader]] = {JOINTS: (topics.JOINT_STATES, joints)}
        streams |= {camera: (image_topic(camera), _read_image) for camera in cameras}
        # The controller is silent until something is to move, so its silence is no problem.
        self._heard_s = {topic.name: -math.inf for topic, _ in streams.values()}
        self._newest_joints = (0, 0.0)
        self._refusals: dict[str, str] = {}
        if commands:
            streams[COMMANDS] = (topics.JOINT_COMMANDS, JointWire(joint_names, node.options.graph_id).read)
        self._sampler = StepSampler(list(streams), node.run.rate_hz)
        for name, (topic, read) in streams.items():
            node.subscribe(topic, functools.partial(self._on_message, name, topic.name, read))

    def enter(self, episode: Episode, before: Episode) -> None:
        if not episode.open:
            self._sampler.stop()
        elif (episode.id, episode.start_ns) != (before.id, before.start_ns):
            self._emit(self._sampler.start(episode.start_ns, rejoining=not before.id))

    def now_ns(self) -> int:
        """The time by the joints' stamps, for a computer with another clock."""
        stamp_ns, heard_s = self._newest_joints
        return stamp_ns + round((time.monotonic() - heard_s) * NS_PER_S)

    def problem(self) -> str:
        for topic, heard_s in self._heard_s.items():
            if time.monotonic() - heard_s > SILENT_S:
                return self._refusals.get(topic) or f"nothing fresh on {topic}"
        return ""

    def _on_message(self, name: str, topic: str, read: _Reader, message: Any) -> None:
        try:
            stamp_ns, value = read(message)
        except KemoError as error:
            self._refusals[topic] = f"refused {topic}: {error}"
            return
        self._refusals.pop(topic, None)
        if name == JOINTS and stamp_ns > self._newest_joints[0]:
            self._newest_joints = (stamp_ns, time.monotonic())
        if topic in self._heard_s:
            before_s, self._heard_s[topic] = self._heard_s[topic], time.monotonic()
            if before_s == -math.inf:
                self._node.beat()
        self._emit(self._sampler.add(name, stamp_ns, value))

    def _emit(self, steps: list[Step]) -> None:
        for step in steps:
            self._node.counts["steps"] += 1
            self._on_step(step)
