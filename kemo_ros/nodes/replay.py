"""Plays a dataset on the sensors' topics, never running ahead of the detector."""

import threading
import time

import numpy as np
from rosgraph_msgs.msg import Clock

from kemo_ros import msg
from kemo_ros.control.episode import Episode, Phase
from kemo_ros.data.frames import Frames
from kemo_ros.labelling.signals import detector_signals
from kemo_ros.nodes import topics
from kemo_ros.nodes.base import HEARTBEAT_S, KemoNode
from kemo_ros.nodes.convert import time_msg
from kemo_ros.nodes.joint_wire import JointWire
from kemo_ros.nodes.streams import FramePublisher
from kemo_ros.step import NS_PER_S, step_time_ns

# Well inside the subscribers' queues and the sampler's buffer.
_MAX_AHEAD_STEPS, _MAX_AHEAD_S = 8, 0.5


class Replay(KemoNode):
    def configure(self) -> None:
        self._played, self._wire = self.run.played, JointWire(self.run.joint_names)
        self._joints = self.publisher(topics.JOINT_STATES)
        self._clock_topic = self.publisher(topics.CLOCK)
        self._task = self.publisher(topics.TASK)
        self._cameras = [FramePublisher(self, name) for name in self.run.cameras]
        self._news = threading.Event()
        self._consumed = (0, 0)  # an episode's id, and its steps that the detector has taken
        self.subscribe_in_episode(topics.SALIENCY, self._on_saliency)
        self.spawn(self._play_all)

    def enter(self, episode: Episode, before: Episode) -> None:
        self._news.set()

    def _on_saliency(self, saliency: msg.Saliency) -> None:
        self._consumed = (saliency.episode_id, saliency.step + 1)
        self._news.set()

    def _play_all(self) -> None:
        while not self.stopping.is_set():
            if (episode := self.episode).id and not episode.verdict:
                self._play(episode)
            else:
                self.settle(episode)
                self._wait(HEARTBEAT_S)

    def _play(self, first: Episode) -> None:
        recorded, rate_hz = self._played[first.index], self.run.rate_hz
        signals = detector_signals(self.run.dataset, recorded)
        ahead = max(1, min(_MAX_AHEAD_STEPS, int(_MAX_AHEAD_S * rate_hz)))
        start_ns = max(time.time_ns(), self.newest_frame_ns + 10 * NS_PER_S)
        sent, due_s = 1, 0.0
        with Frames(self.run.dataset, recorded) as frames:

            def send(index: int) -> None:
                images = frames.raw(index) if self._cameras else []
                self._send(step_time_ns(start_ns, index, rate_hz), signals[index], images)

            while not self.stopping.is_set() and (episode := self.episode).id == first.id:
                consumed = self._consumed[1] if self._consumed[0] == first.id else 0
                if not episode.start_ns and len(signals):
                    send(0)  # again and again, until every node has heard it
                self.settle(episode)
                early_s = due_s - time.monotonic() if self.options.real_time else 0.0
                if episode.phase == Phase.RUNNING and consumed == len(signals):
                    self._task.publish(msg.TaskStatus(episode_id=first.id, steps=consumed, done=True))
                if episode.phase != Phase.RUNNING or sent >= min(len(signals), consumed + ahead):
                    self._wait(HEARTBEAT_S)
                elif early_s > 0:
                    self._wait(early_s)
                else:
                    send(sent)
                    sent, due_s = sent + 1, max(due_s + 1 / rate_hz, time.monotonic())

    def _send(self, stamp_ns: int, joints: np.ndarray, images: list[np.ndarray]) -> None:
        for camera, image in zip(self._cameras, images, strict=True):
            camera.publish(stamp_ns, image)
        self._joints.publish(self._wire.write(stamp_ns, joints))
        self._clock_topic.publish(Clock(clock=time_msg(stamp_ns)))
        self.newest_frame_ns = stamp_ns

    def _wait(self, timeout_s: float) -> None:
        self._news.wait(timeout_s)
        self._news.clear()


NODE = Replay
