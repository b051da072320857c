"""Drives the follower arms. If commands stop, or any arm fails, they all hold."""

import logging
import math
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from kemo_ros.control.episode import Phase
from kemo_ros.control.gate import Gate
from kemo_ros.control.pilot import BRAKING_S, STALE_S
from kemo_ros.devices.interfaces import Follower
from kemo_ros.errors import KemoError
from kemo_ros.nodes import topics
from kemo_ros.nodes.arm_node import ArmNode
from kemo_ros.nodes.ros2_control import Ros2ControlFollower
from kemo_ros.nodes.scratch import has_failed
from kemo_ros.step import NS_PER_S
from kemo_ros.wiring.arm import ArmWiring
from kemo_ros.wiring.ros2_control import Ros2ControlWiring

# A refusal outlasts a few heartbeats, so that the supervisor hears of it.
_REFUSAL_S = 0.5
_READINGS_PER_STEP = 4
_log = logging.getLogger(__name__)


class Arms(ArmNode):
    def configure(self) -> None:
        robot = self.run.robot
        self._refusal, self._refused_s = "", -math.inf
        self._commands: dict[str, deque[np.ndarray]] = {arm.name: deque(maxlen=1) for arm in robot.followers}
        self._arrived = {arm.name: threading.Event() for arm in robot.followers}
        self._bridges = {
            arm.name: Ros2ControlFollower(self, arm)
            for arm in robot.followers
            if isinstance(arm, Ros2ControlWiring)
        }
        self.priority, self.linger_s = 22, BRAKING_S
        self.open_arms("follower", robot.followers, topics.JOINT_STATES)
        self.subscribe(topics.JOINT_COMMANDS.newest(), self._on_command)

    def open(self, arm: ArmWiring) -> Follower:
        self._gate = Gate(self.run.robot)  # afresh: after a fault, an arm can be anywhere
        return self._bridges.get(arm.name) or super().open(arm)

    def problem(self) -> str:
        return super().problem() or (self._refusal if time.monotonic() - self._refused_s < _REFUSAL_S else "")

    def is_fault(self) -> bool:
        return True

    def _on_command(self, data: bytes) -> None:
        try:
            stamp_ns, command = self.wire.read(data)
            if abs(time.time_ns() - stamp_ns) > STALE_S * NS_PER_S or self.readings.problem(STALE_S):
                self.counts["stale_commands"] += 1
                return
            self._gate.admit(command, self.readings.positions)
        except KemoError as error:
            self._refusal, self._refused_s = f"refused a command: {error}", time.monotonic()
            return
        for name, columns in self.readings.columns.items():
            self._commands[name].append(command[columns])
            self._arrived[name].set()
        self.counts["commands"] += 1

    def serve_device(self, name: str, device: Follower) -> None:
        commands, arrived = self._commands[name], self._arrived[name]
        commands.clear()
        robot, commanded_s, read_s = self.run.robot, math.inf, -math.inf
        tick_s = 1 / robot.control_rate_hz
        read_every_s = 1 / (_READINGS_PER_STEP * robot.step_rate_hz) - tick_s / 2
        while not self.stopping.is_set():
            # While commands come, a reading follows one, so that none waits behind a reading.
            arrived.wait(tick_s if commanded_s == math.inf else 2 * tick_s)
            arrived.clear()
            now_s = time.monotonic()
            if commands:
                device.command(commands.pop())
                commanded_s = now_s
            elif now_s - commanded_s > STALE_S / 2:
                device.hold()
                commanded_s = math.inf
            if now_s - read_s >= read_every_s:
                self.readings.take(name, device.read())
                read_s = now_s

    def drop(self, device: Follower) -> None:
        device.detach()

    def close_devices(self) -> None:
        """Park only when the user ends a healthy run. After a failure or an emergency stop, nothing moves."""
        healthy = self.counts["readings"] and not (self.readings.faults or has_failed(self.options))
        if self.signals and healthy and self.episode.phase != Phase.ESTOP:
            if any(device.parks for device in self.devices.values()):
                _log.info("parking; Ctrl-C again stops the arms where they are")
            with ThreadPoolExecutor() as pool:
                list(pool.map(lambda device: device.close(), self.devices.values()))
        else:
            super().close_devices()


NODE = Arms
