"""One camera, named by the node: `camera_<name>`. Frames are resized here, once, for the policy."""

import functools
import time
from collections import Counter
from collections.abc import Mapping

from sensor_msgs.msg import Image

from kemo_ros.control.clock import MAX_AHEAD_NS
from kemo_ros.devices.camera_feed import CameraFeed
from kemo_ros.devices.camera_health import CameraHealth
from kemo_ros.devices.drivers import open_device
from kemo_ros.devices.interfaces import Capture
from kemo_ros.errors import KemoError, unknown
from kemo_ros.nodes.base import HEARTBEAT_S, KemoNode
from kemo_ros.nodes.convert import image_array, time_ns
from kemo_ros.nodes.streams import FramePublisher
from kemo_ros.nodes.topics import Topic
from kemo_ros.step import NS_PER_S
from kemo_ros.wiring.camera import Camera

_MAX_STAMP_ERROR_S = 1.0


class _Relay:
    """Frames from an existing ROS camera driver, with a feed's `problem` and `counters`."""

    def __init__(self, node: KemoNode, wiring: Camera, frames: FramePublisher) -> None:
        self._wiring, self._frames, self._clock = wiring, frames, node.clock
        self.counters: Counter[str] = Counter()
        self._health = CameraHealth(wiring.rate_hz, time.monotonic(), self.counters)
        self._refusal = ""
        node.subscribe(Topic(str(wiring.topic), Image, 5, reliable=False), self._on_image)

    @property
    def problem(self) -> str:
        problem = self._refusal or self._health.problem(time.monotonic())
        return problem and f"{self._wiring.topic}: {problem}"

    def _on_image(self, message: Image) -> None:
        wiring, stamp_ns = self._wiring, time_ns(message.header.stamp)
        try:
            if (message.width, message.height) != (wiring.width_px, wiring.height_px):
                raise KemoError(
                    f"is {message.width}x{message.height}, not {wiring.width_px}x{wiring.height_px}"
                )
            age_s = (time.time_ns() - stamp_ns) / NS_PER_S
            if not -MAX_AHEAD_NS / NS_PER_S < age_s <= _MAX_STAMP_ERROR_S:
                side = "behind" if age_s > 0 else "ahead of"
                raise KemoError(f"its stamps are {abs(age_s):.1f} s {side} this computer's clock")
            capture = Capture(stamp_ns, image_array(message))
        except KemoError as error:
            self._refusal = str(error)
            return
        self._refusal = ""
        if self._health.admit(capture, time.monotonic()):
            self._frames.publish(self._clock.of_wall(capture.stamp_ns), capture.image)


class CameraNode(KemoNode):
    def configure(self) -> None:
        robot, name = self.run.robot, self.get_name().removeprefix("camera_")
        if not (self.options.robot and self.run.real):
            raise KemoError("a camera node needs a real robot's file")
        if name not in robot.camera_names:
            raise KemoError(unknown("camera", name, robot.camera_names))
        wiring, frames = robot.cameras[robot.camera_names.index(name)], FramePublisher(self, name)
        self.priority = 10
        self._source: _Relay | CameraFeed
        if wiring.driver == "topic":
            self._source = _Relay(self, wiring, frames)
            return
        opener = functools.partial(open_device, "camera", wiring, robot, self.options.robot)
        self._source = feed = self.resources.enter_context(CameraFeed(opener, wiring, patient=self.restarted))
        self.spawn(functools.partial(self._pump, feed, frames))

    def problem(self) -> str:
        return self._source.problem

    def figures(self) -> Mapping[str, object]:
        return self._source.counters

    def _pump(self, feed: CameraFeed, frames: FramePublisher) -> None:
        while not self.stopping.is_set():
            if capture := feed.read(HEARTBEAT_S):
                frames.publish(self.clock.of_wall(capture.stamp_ns), capture.image)


NODE = CameraNode
