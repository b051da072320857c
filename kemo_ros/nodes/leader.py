"""Reads the leader arms as fast as the controller ticks, or their buses allow."""

from kemo_ros.control.clock import ticks
from kemo_ros.devices.interfaces import Leader
from kemo_ros.nodes import topics
from kemo_ros.nodes.arm_node import ArmNode


class LeaderNode(ArmNode):
    def configure(self) -> None:
        self.priority = 20
        self.open_arms("leader", self.run.robot.leaders, topics.LEADER_STATES)

    def serve_device(self, name: str, device: Leader) -> None:
        for _ in ticks(self.run.robot.control_rate_hz, self.stopping):
            self.readings.take(name, device.read())

    def is_fault(self) -> bool:
        """While the policy has the arms, a leader's trouble is no reason to stop them."""
        return self.episode.teleop


NODE = LeaderNode
