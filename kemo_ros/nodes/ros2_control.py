"""A follower behind ros2_control's joint trajectory or forward command controller."""

import time
from collections import Counter

import numpy as np
from builtin_interfaces.msg import Duration
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from kemo_ros.devices.interfaces import DeviceError, Follower, Reading
from kemo_ros.errors import FileError, KemoError
from kemo_ros.nodes.base import KemoNode
from kemo_ros.nodes.claim import claim
from kemo_ros.nodes.convert import packed
from kemo_ros.nodes.joint_wire import JointWire
from kemo_ros.nodes.topics import Topic
from kemo_ros.wiring.ros2_control import Ros2ControlWiring

_FIRST_STATE_S, _LOOK_EVERY_S = 10.0, 0.5
_UNKNOWN = "_UNKNOWN_"  # in the name of a node that has not introduced itself yet
# A trajectory point is due this much later, so that their controller is always between two.
_LEAD_NS = 20_000_000


class Ros2ControlFollower(Follower):
    """Their controllers hold by themselves. Readings are stamped on arrival, as their clock may differ."""

    def __init__(self, node: KemoNode, wiring: Ros2ControlWiring) -> None:
        self._wiring, self._names = wiring, wiring.their_names
        for joint in node.run.robot.joints_of(wiring):
            if (joint.unit == "opening") != (joint.name in wiring.openings):
                cause = f"'{joint.name}' needs both the unit 'opening' and an entry in 'openings', or neither"
                raise FileError(node.options.robot, f"follower '{wiring.name}': {cause}")
        self._closed, opened = np.array([wiring.openings.get(name, (0.0, 1.0)) for name in wiring.joints]).T
        self._span = opened - self._closed
        self._wire = JointWire(self._names)
        self._reading = Reading(0, np.full(len(self._names), np.nan))
        self._trouble = f"nothing is published on {wiring.state_topic}"
        self._deadline_s = time.monotonic() + _FIRST_STATE_S
        self.counters = Counter()
        forward = wiring.kind == "forward"
        name, message_type = (
            ("commands", Float64MultiArray) if forward else ("joint_trajectory", JointTrajectory)
        )
        self._node, self._topic, self._looked_s = (
            node,
            node.resolve_topic_name(f"{wiring.controller}/{name}"),
            0.0,
        )
        node.resources.enter_context(claim(self._topic, f"another graph already commands {self._topic}"))
        self._commands = node.publisher(Topic(f"{wiring.controller}/{name}", message_type, 1))
        node.subscribe(Topic(wiring.state_topic, JointState, 10, reliable=False), self._on_state)

    def read(self) -> Reading:
        if time.monotonic() - self._looked_s > _LOOK_EVERY_S:
            self._refuse_rivals()
            self._looked_s = time.monotonic()
        if self._reading.stamp_ns and self._commands.get_subscription_count():
            self._deadline_s = max(self._deadline_s, time.monotonic() + 1.0)
            return self._reading
        if time.monotonic() > self._deadline_s:
            cause = (
                f"nothing listens on {self._commands.topic_name}" if self._reading.stamp_ns else self._trouble
            )
            next_step = "start its controllers, on this computer or with the network option"
            raise DeviceError(f"follower {self._wiring.name}", cause, next_step)
        return Reading(0, self._reading.positions)

    def command(self, positions: np.ndarray) -> None:
        theirs = packed("d", self._closed + positions * self._span)
        if self._wiring.kind == "forward":
            self._commands.publish(Float64MultiArray(data=theirs))
        else:
            # A zero stamp means now, on their clock.
            point = JointTrajectoryPoint(positions=theirs, time_from_start=Duration(nanosec=_LEAD_NS))
            self._commands.publish(JointTrajectory(joint_names=self._names, points=[point]))

    def hold(self) -> None:
        pass

    def close(self) -> None:
        pass

    def _refuse_rivals(self) -> None:
        """One with our own name is a predecessor that crashed, and has not been missed yet."""
        for rival in self._node.get_publishers_info_by_topic(self._topic):
            name = f"{rival.node_namespace.rstrip('/')}/{rival.node_name}"
            if name != self._node.get_fully_qualified_name() and _UNKNOWN not in name:
                cause = f"{name} also publishes on {self._topic}"
                raise DeviceError(
                    f"follower {self._wiring.name}", cause, "end it, as arms take one commander"
                )

    def _on_state(self, data: bytes) -> None:
        try:
            _, theirs = self._wire.read(data)
        except KemoError as error:  # other broadcasters share the topic
            self._trouble = f"on {self._wiring.state_topic}, {error}"
        else:
            self._reading = Reading(time.time_ns(), (theirs - self._closed) / self._span)
