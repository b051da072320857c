"""What the arms and leader nodes share: a thread per device, faults, and trying again on a reset."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kemo_ros.control.pilot import SILENT_S
from kemo_ros.devices.drivers import open_device
from kemo_ros.devices.interfaces import DeviceError
from kemo_ros.devices.readings import Readings
from kemo_ros.errors import KemoError
from kemo_ros.nodes.base import HEARTBEAT_S, KemoNode
from kemo_ros.nodes.joint_wire import JointWire
from kemo_ros.nodes.topics import Topic
from kemo_ros.wiring.arm import ArmWiring
from kemo_ros.wiring.drivers import Role


class ArmNode(KemoNode):
    def open_arms(self, role: Role, arms: Sequence[ArmWiring], topic: Topic) -> None:
        if not arms:
            raise KemoError(f"the robot '{self.run.robot.name}' has no {role}s")
        self._role, self._states = role, self.publisher(topic)
        self.wire = JointWire(self.run.robot.joint_names)
        self.readings = Readings(self.run.robot, arms, self.clock, self.publish_reading)
        self.devices: dict[str, Any] = {}
        self._ever_ready = self.restarted  # a device that will not open is then a fault, and no mistake
        self.resources.callback(self.close_devices)
        for arm in arms:
            if not self.restarted:
                self.devices[arm.name] = self.open(arm)
            self.spawn(functools.partial(self._keep_serving, arm))

    def open(self, arm: ArmWiring) -> Any:
        assert self.options.robot
        return open_device(self._role, arm, self.run.robot, self.options.robot)

    def serve_device(self, name: str, device: Any) -> None:
        """Loop until `stopping`, or a DeviceError."""
        raise NotImplementedError

    def drop(self, device: Any) -> None:
        """Let go of a device without moving it."""
        device.close()

    def close_devices(self) -> None:
        for device in self.devices.values():
            self.drop(device)

    def problem(self) -> str:
        return self.readings.problem(SILENT_S)

    def figures(self) -> Mapping[str, object]:
        devices = list(self.devices.items())
        return {
            f"{name} {kind}": count
            for name, device in devices
            for kind, count in dict(device.counters).items()
        }

    def publish_reading(self, stamp_ns: int, positions: np.ndarray) -> None:
        self._states.publish(self.wire.write(stamp_ns, positions))
        self._ever_ready = True
        self.counts["readings"] += 1

    def _keep_serving(self, arm: ArmWiring) -> None:
        while not self.stopping.is_set():
            try:
                if arm.name not in self.devices:
                    self.devices[arm.name] = self.open(arm)
                self.readings.faults.pop(arm.name, None)
                self.serve_device(arm.name, self.devices[arm.name])
            except DeviceError as error:
                if not self._ever_ready:
                    raise
                self.readings.faults[arm.name] = error
                if device := self.devices.pop(arm.name, None):
                    self.drop(device)
                self._await_next_episode()

    def _await_next_episode(
        self,
    ) -> None:
        faulted_id = self.episode.id
        while self.episode.id == (faulted_id := faulted_id or self.episode.id):
            if self.stopping.wait(HEARTBEAT_S):
                return
