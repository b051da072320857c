"""Chooses what the controller follows: the policy, the leaders, the home pose or nothing."""

import math
import time
from collections import Counter
from collections.abc import Sequence

import numpy as np

from kemo_ros.control.chunk import Chunk
from kemo_ros.control.clock import SimClock, SteadyClock
from kemo_ros.control.controller import Controller
from kemo_ros.control.episode import Episode, Phase
from kemo_ros.control.teleop import SLOW_SPEED, Clutch, Ramp
from kemo_ros.errors import KemoError
from kemo_ros.robot import Robot, is_gripper

# Joint readings, leader readings and commands older than this are not acted on.
STALE_S = 0.1
# A shorter gap in any input is ridden out; a longer one is a problem.
SILENT_S = 0.5
# An arm at rest is no farther than this from its command, in seconds at its top speed.
SAG_S = 0.03
# Time for the arms to brake when the graph is told to end.
BRAKING_S = 0.3


class Pilot:
    """Commands nothing until first asked to move, and then starts from where the arms are."""

    def __init__(
        self, robot: Robot, demonstrating: bool, speed: float, clock_offset_ns: int | None = None
    ) -> None:
        self._robot, self._speed = robot, speed
        self._new_hand = Ramp if demonstrating else Clutch
        self._grippers = np.array([is_gripper(name) for name in robot.joint_names])
        self._sag = np.where(self._grippers, math.inf, [SAG_S * joint.max_velocity for joint in robot.joints])
        self._last_command: np.ndarray | None = None
        self._held: np.ndarray | None = None
        self.clock = (SimClock if robot.simulated else SteadyClock)(clock_offset_ns)
        self._ticked_s = math.inf
        self._episode = Episode()
        self._controller: Controller | None = None
        self._hand: Ramp | None = None
        # Each is replaced whole, since another thread delivers them: positions, and when they were measured.
        self._joints = self._leader = (np.zeros(0), -math.inf)
        self._stamps_ns = {"joints": 0, "leader": 0}
        self.counters: Counter[str] = Counter()
        self.refusal = ""

    def observe_joints(self, stamp_ns: int, positions: np.ndarray) -> None:
        if self._is_news("joints", stamp_ns):
            self.clock.observe(stamp_ns)
            self._joints = (positions, self._measured_s(stamp_ns))

    def observe_leader(self, stamp_ns: int, positions: np.ndarray) -> None:
        if self._is_news("leader", stamp_ns):
            self._leader = (positions, self._measured_s(stamp_ns))

    def observe_held(self, positions: np.ndarray) -> None:
        """Take the command that the arms say they are holding, which may be from before this process."""
        self._held, self._last_command = positions, None

    def _is_news(self, stream: str, stamp_ns: int) -> bool:
        """Not a late message. One stamp from the future must not make all the rest seem late."""
        newest_ns = self._stamps_ns[stream]
        if stamp_ns < newest_ns and self.clock.time_of(newest_ns) <= self.clock.now_s() + STALE_S:
            return False
        self._stamps_ns[stream] = stamp_ns
        return True

    def _measured_s(self, stamp_ns: int) -> float:
        return time.monotonic() - max(self.clock.now_s() - self.clock.time_of(stamp_ns), 0.0)

    def enter(self, episode: Episode) -> None:
        before, self._episode = self._episode, episode
        if self._robot.simulated and episode.id != before.id:
            self._controller = self._last_command = self._held = None  # a new scene puts the arms back
        if not episode.teleop:
            self._hand = None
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
        if self._robot.simulated and episode.verdict:  # its clock may have stopped with the arms in motion
            return True
        if episode.phase == Phase.HOMING:
            return bool(controller and controller.arrived)
        if episode.teleop and episode.phase == Phase.WAITING:
            return bool(self._hand and self._hand.engaged)
        return episode.moving or not controller or controller.still

    @property
    def blocked(self) -> str:
        return self._controller.blocked if self._controller else ""

    @property
    def stuck_at(self) -> str:
        """The obstacle that keeps the arms from reaching home or the leaders, if any."""
        controller = self._controller
        return controller.blocked if controller and controller.still and not self.settled else ""

    def tick(self, ahead_s: float = 0.0) -> tuple[int, np.ndarray] | None:
        """The stamp and positions to send `ahead_s` from now, if any."""
        (joints, measured_s), now_s = self._joints, self.clock.now_s() + ahead_s
        age_s = time.monotonic() - measured_s
        # The simulator's clock stops with it, so its silence moves nothing.
        fresh = age_s <= STALE_S or (self._robot.simulated and len(joints) > 0)
        if age_s > SILENT_S:
            self._last_command = None
        if self._controller and now_s - self._ticked_s > STALE_S:
            # We were frozen, and the arms have been holding: neither speed nor plan may carry on.
            self._controller, self._hand = (
                Controller(self._robot, self._controller.command, now_s, self._speed),
                None,
            )
        self._ticked_s = now_s
        if not self._controller and self._episode.moving and fresh:
            self._controller = Controller(self._robot, self._seed(joints), now_s, self._speed)
        if not (controller := self._controller):
            return None
        self._steer(controller, fresh)
        # Unread arms may not have followed, and idle ones may have been moved: start afresh from a reading.
        touchable = not (self._episode.moving or self._robot.simulated)
        moved = touchable and (np.abs(controller.command - joints) > self._sag).any()
        if controller.still and (moved or not fresh):
            self._controller, self._last_command = None, controller.command
            return None
        starved = controller.starved_ticks
        command = controller.tick(now_s)
        self.counters["starved_ticks"] += controller.starved_ticks - starved
        return self.clock.stamp_of(now_s), command

    def _seed(self, joints: np.ndarray) -> np.ndarray:
        """A gripper squeezes by being commanded past where it is, so it keeps its last command."""
        last = self._held if self._last_command is None else self._last_command
        return joints if last is None else np.where(self._grippers, last, joints)

    def _steer(self, controller: Controller, fresh: bool) -> None:
        episode, (leader, leader_s) = self._episode, self._leader
        if not fresh or (episode.teleop and time.monotonic() - leader_s > STALE_S):
            controller.hold()
            self._hand = None
        elif episode.teleop:
            hand = self._hand = self._hand or self._new_hand(self._robot)
            controller.approach(hand.target(leader, controller.command), 1.0 if hand.engaged else SLOW_SPEED)
        elif episode.phase == Phase.HOMING:
            controller.go_home()
