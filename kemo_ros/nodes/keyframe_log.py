"""Keyframes on their topic, and in a file from which a restarted node gets the whole episode's back."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path

import msgpack
from rclpy.serialization import deserialize_message, serialize_message

from kemo_ros import msg
from kemo_ros.control.episode import Episode
from kemo_ros.nodes import topics
from kemo_ros.nodes.base import KemoNode

_MAX_BYTES = 2**30
_log = logging.getLogger(__name__)


def _path(node: KemoNode, episode_id: int) -> Path | None:
    scratch = node.options.scratch
    return scratch / f"keyframes-{episode_id}" if scratch and node.run.mode == "rollout" else None


class KeyframePublisher:
    def __init__(self, node: KemoNode) -> None:
        self._node, self._publisher = node, node.publisher(topics.KEYFRAMES)
        self._episode_id, self._logging = 0, True

    def publish(self, keyframe: msg.Keyframe) -> None:
        data = serialize_message(keyframe)
        if path := _path(self._node, keyframe.episode_id):
            if keyframe.episode_id != self._episode_id:
                self._episode_id, self._logging = keyframe.episode_id, True
                for earlier in set(path.parent.glob("keyframes-*")) - {path}:
                    earlier.unlink(missing_ok=True)
            if self._logging:
                self._append(path, data)
        self._publisher.publish(data)

    def _append(self, path: Path, data: bytes) -> None:
        """A full disk must not stop the robot."""
        try:
            with path.open("ab") as file:
                file.write(msgpack.packb(data))
                self._logging = file.tell() < _MAX_BYTES
        except OSError:
            self._logging = False
        if not self._logging:
            _log.warning("%s is full: a node that restarts in this episode will miss keyframes", path)


class KeyframeFeed:
    """Calls `take` once for each keyframe of the present episode."""

    def __init__(self, node: KemoNode, take: Callable[[msg.Keyframe], None]) -> None:
        self._node, self._take = node, take
        self._newest: dict[bool, int] = {}  # of events, and of sampled steps
        node.subscribe_in_episode(topics.KEYFRAMES, self._offer)

    def begin(self, episode: Episode) -> None:
        """Call once the memory has been emptied for it."""
        self._newest = {}
        for keyframe in self._logged(episode.id) if episode.open else ():
            self._offer(keyframe)

    def _offer(self, keyframe: msg.Keyframe) -> None:
        if keyframe.id > self._newest.get(keyframe.sampled, -1):
            self._newest[keyframe.sampled] = keyframe.id
            self._take(keyframe)

    def _logged(self, episode_id: int) -> Iterator[msg.Keyframe]:
        if (path := _path(self._node, episode_id)) and path.exists():
            with path.open("rb") as file:
                for data in msgpack.Unpacker(file):  # which stops at a record that was cut short
                    yield deserialize_message(data, msg.Keyframe)
