"""Chooses what the controller follows: the policy, the leaders, the home pose or nothing."""

import math
import time
from collections import Counter
from collections.abc import Sequence

import numpy as np

from kemo_ros.control.chunk import Chunk
from kemo_ros.control.clock import SimClock, WallClock
from kemo_ros.control.controller import Controller
from kemo_ros.control.episode import Episode, Phase
from kemo_ros.control.teleop import SLOW_SPEED, Clutch, Ramp
from kemo_ros.errors import KemoError
from kemo_ros.robot import Robot, is_gripper

# Joint readings, leader readings and commands older than this are not acted on.
STALE_S = 0.1
# An arm at rest is no farther than this from its command, in seconds at its top speed.
SAG_S = 0.05
# Time for the arms to brake when the graph is told to end.
BRAKING_S = 0.3


class Pilot:
    """Commands nothing until first asked to move, and then starts from where the arms are."""

    def __init__(self, robot: Robot, demonstrating: bool, speed: float) -> None:
        self._robot, self._speed = robot, speed
        self._new_grip = Ramp if demonstrating else Clutch
        self._sag = np.array(
            [math.inf if is_gripper(joint.name) else SAG_S * joint.max_velocity for joint in robot.joints]
        )
        self.clock = SimClock() if robot.simulated else WallClock()
        self._episode = Episode()
        self._controller: Controller | None = None
        self._grip: Ramp | None = None
        # Each is replaced whole, since another thread delivers them: positions, and when they were measured.
        self._joints = self._leader = (np.zeros(0), -math.inf)
        self.counters: Counter[str] = Counter()
        self.refusal = ""

    def observe_joints(self, stamp_ns: int, positions: np.ndarray) -> None:
        self.clock.observe(stamp_ns)
        self._joints = (positions, self._measured_s(stamp_ns))

    def observe_leader(self, stamp_ns: int, positions: np.ndarray) -> None:
        self._leader = (positions, self._measured_s(stamp_ns))

    def _measured_s(self, stamp_ns: int) -> float:
        return time.monotonic() - max(self.clock.now_s() - self.clock.time_of(stamp_ns), 0.0)

    def enter(self, episode: Episode) -> None:
        before, self._episode = self._episode, episode
        if self._robot.simulated and episode.id != before.id:
            self._controller = None  # a new scene puts the arms back
        if not episode.teleop:
            self._grip = None
        if self._controller and (episode.phase, episode.teleop) != (before.phase, before.teleop):
            self._controller.hold()

    def submit(self, episode_id: int, chunk: Chunk, joint_names: Sequence[str]) -> None:
        episode = self._episode
        if episode_id != episode.id or episode.phase != Phase.RUNNING or episode.teleop:
            return
        try:
            if self._controller:
                self._controller.submit(chunk, joint_names)
                self.counters["chunks"] += 1
        except KemoError as error:
            self.counters["refused_chunks"] += 1
            self.refusal = f"refused a chunk: {error}"

    @property
    def settled(self) -> bool:
        """Whether the move that the episode asks for, if it has an end, is over."""
        controller, episode = self._controller, self._episode
        if episode.phase == Phase.HOMING:
            return bool(controller and controller.arrived)
        if episode.teleop and episode.phase == Phase.WAITING:
            return bool(self._grip and self._grip.engaged)
        return episode.moving or not controller or controller.still

    @property
    def blocked(self) -> str:
        return self._controller.blocked if self._controller else ""

    def tick(self) -> tuple[int, np.ndarray] | None:
        """The stamp and positions to send, if any."""
        (joints, heard_s), now_s, episode = self._joints, self.clock.now_s(), self._episode
        # The simulator's clock stops with it, so its silence moves nothing.
        fresh = time.monotonic() - heard_s <= STALE_S or (self._robot.simulated and len(joints) > 0)
        if not self._controller:
            if not (episode.moving and fresh):
                return None
            self._controller = Controller(self._robot, joints, now_s, self._speed)
        controller = self._controller
        if not episode.moving:
            if controller.still and (np.abs(controller.command - joints) > self._sag).any():
                self._controller = None  # something else has moved the arms
                return None
        elif not fresh or (episode.teleop and time.monotonic() - self._leader[1] > STALE_S):
            controller.hold()
            self._grip = None
        elif episode.teleop:
            grip = self._grip = self._grip or self._new_grip(self._robot)
            target = grip.target(self._leader[0], controller.command)
            controller.approach(target, 1.0 if grip.engaged else SLOW_SPEED)
        elif episode.phase == Phase.HOMING:
            controller.go_home()
        starved = controller.starved_ticks
        command = controller.tick(now_s)
        self.counters["starved_ticks"] += controller.starved_ticks - starved
        return self.clock.stamp_of(now_s), command
