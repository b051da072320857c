"""Drives the follower arms. If commands stop, or any arm fails, they all hold."""

import logging
import math
import signal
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
from kemo_ros.nodes.joint_wire import JointWire
from kemo_ros.nodes.passing import Passing
from kemo_ros.nodes.ros2_control import Ros2ControlFollower
from kemo_ros.nodes.scratch import has_failed
from kemo_ros.robot import is_gripper
from kemo_ros.step import NS_PER_S
from kemo_ros.wiring.arm import ArmWiring
from kemo_ros.wiring.ros2_control import Ros2ControlWiring

_READINGS_PER_STEP = 4
_log = logging.getLogger(__name__)


class Arms(ArmNode):
    def configure(self) -> None:
        robot = self.run.robot
        self._refusal = Passing()
        self._commands: dict[str, deque[np.ndarray]] = {arm.name: deque(maxlen=1) for arm in robot.followers}
        self._arrived = {arm.name: threading.Event() for arm in robot.followers}
        self._bridges = {
            arm.name: Ros2ControlFollower(self, arm)
            for arm in robot.followers
            if isinstance(arm, Ros2ControlWiring)
        }
        self._own_wire, self._commanded_ns = JointWire(robot.joint_names, self.options.graph_id), 0
        self._gate, self._held_topic = Gate(robot), self.publisher(topics.HELD_COMMAND)
        self._grippers = np.array([is_gripper(name) for name in robot.joint_names])
        self._held, self._found = np.full(len(robot.joints), np.nan), False
        self._parks = False
        self.priority, self.linger_s = 22, BRAKING_S
        self.open_arms("follower", robot.followers, topics.JOINT_STATES)
        self.subscribe(topics.JOINT_COMMANDS.newest(), self._on_command)

    def open(self, arm: ArmWiring) -> Follower:
        device = self._bridges.get(arm.name) or super().open(arm)
        self._parks |= device.parks
        return device

    def publish_reading(self, stamp_ns: int, positions: np.ndarray) -> None:
        if self._found:  # after a fault or a restart, an arm can be anywhere
            self._found = False
            self._held = np.where(self._grippers & np.isfinite(self._held), self._held, positions)
            self._gate = Gate(self.run.robot, self._held.copy())
            self._publish_held()
        super().publish_reading(stamp_ns, positions)

    def _publish_held(self) -> None:
        self._held_topic.publish(self._own_wire.write(self.clock.now_ns(), self._held))

    def problem(self) -> str:
        return super().problem() or str(self._refusal)

    def is_fault(self) -> bool:
        return True

    def _on_command(self, data: bytes) -> None:
        try:
            stamp_ns, command = self._own_wire.read(data)
            late = stamp_ns <= self._commanded_ns or abs(self.clock.now_ns() - stamp_ns) > STALE_S * NS_PER_S
            if late or self.readings.problem(STALE_S):
                self.counts["stale_commands"] += 1
                return
            self._gate.admit(command, self.readings.positions)
        except KemoError as error:
            self._refusal.note(f"refused a command: {error}")
            return
        self._commanded_ns, self._held = stamp_ns, command.copy()
        for name, columns in self.readings.columns.items():
            self._commands[name].append(command[columns])
            self._arrived[name].set()
        self.counts["commands"] += 1

    def serve_device(self, name: str, device: Follower) -> None:
        commands, arrived = self._commands[name], self._arrived[name]
        commands.clear()
        self._held[self.readings.columns[name]] = np.nan if device.target is None else device.target
        self._found = True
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
                self._publish_held()
            if now_s - read_s >= read_every_s:
                self.readings.take(name, device.read())
                read_s = now_s

    def drop(self, device: Follower) -> None:
        device.detach()

    def close_devices(self) -> None:
        """Park only when the user ends a healthy run. After a failure or an emergency stop, nothing moves.

        Launchers end it with SIGINT. Any other signal is someone killing this node alone.
        """
        ended, objection = signal.SIGINT in self.signals, self._objection_to_parking()
        if ended and self._parks:
            parking = "parking; Ctrl-C again stops the arms where they are"
            _log.info(f"the arms were not parked: {objection}" if objection else parking)
        if ended and not objection:
            with ThreadPoolExecutor() as pool:
                list(pool.map(lambda device: device.close(), self.devices.values()))
        else:
            super().close_devices()

    def _objection_to_parking(self) -> str:
        if self.episode.phase == Phase.ESTOP:
            return "the emergency stop is latched"
        if self.readings.faults:
            return "; ".join(map(str, self.readings.faults.values()))
        if has_failed(self.options):
            return "the run failed"
        return "" if self.counts["readings"] else "they were still starting"


NODE = Arms
