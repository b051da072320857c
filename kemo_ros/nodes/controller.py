"""Sends one limited command per tick, on absolute deadlines. Callbacks only check and store."""

import math
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from kemo_ros import msg
from kemo_ros.control.chunk import Chunk
from kemo_ros.control.clock import pause_until, ticks
from kemo_ros.control.episode import Episode, Phase
from kemo_ros.control.first_run import PROVING_S, mark_tried
from kemo_ros.control.limiter import Limiter
from kemo_ros.control.pilot import BRAKING_S, SILENT_S, Pilot
from kemo_ros.control.tally import Tally
from kemo_ros.errors import KemoError
from kemo_ros.nodes import topics
from kemo_ros.nodes.base import KemoNode
from kemo_ros.nodes.convert import time_ns
from kemo_ros.nodes.joint_wire import JointWire

# For real arms, a command is worked out this long before it is due, so that the work's length is no jitter.
# It covers a tick, and a callback that had the interpreter first.
_LEAD_S, _MAX_LEAD_PERIODS = 0.001, 0.5


class ControllerNode(KemoNode):
    def configure(self) -> None:
        run = self.run
        self._wire, self._speed = JointWire(run.robot.joint_names), run.speed
        self._own_wire = JointWire(run.robot.joint_names, self.options.graph_id)
        self._pilot = Pilot(run.robot, run.mode == "record", self._speed, self.clock.offset_ns)
        Limiter(run.robot, run.robot.home)  # checks the workspace, and compiles it before anything can move
        self.counts = self._pilot.counters
        self._chunks: deque[msg.ActionChunk] = deque(maxlen=1)
        self._heard_s, self._refusal = -math.inf, ""
        self._supervised_s, self._silence_s, self._orphaned_revision = -math.inf, run.rules.silence_s, -1
        self._chunk_age_ms = 0.0
        self._policy_ticks, self._estopped = 0, False
        self._tally, self._ticked = Tally(self.counts), self.episode
        self._commands = self.publisher(topics.JOINT_COMMANDS)
        self._reports = self.publisher(topics.CONTROL)
        self.priority = 21 if run.real else 0
        self.linger_s = BRAKING_S * run.real
        self.subscribe(topics.JOINT_STATES.newest(), self._on_joints)
        self.subscribe(topics.LEADER_STATES.newest(), self._on_leader)
        self.subscribe(topics.HELD_COMMAND, self._on_held)
        self.subscribe(topics.SUPERVISOR_ALIVE, self._on_alive)
        self.subscribe(topics.ACTION_CHUNK, self._on_chunk)
        self.resources.callback(self._note_first_run)
        self.spawn(self._control)

    def enter(self, episode: Episode, before: Episode) -> None:
        """The control thread settles it."""
        self._estopped |= episode.phase == Phase.ESTOP

    def problem(self) -> str:
        if time.monotonic() - self._heard_s > SILENT_S:
            return self._refusal or f"nothing fresh on {topics.JOINT_STATES.name}"
        if self._unsupervised(self.episode):
            return "the supervisor went silent"
        return self._pilot.stuck_at and f"the way is blocked: {self._pilot.stuck_at}"

    def is_fault(self) -> bool:
        return True

    def _unsupervised(self, episode: Episode) -> bool:
        """With no supervisor nobody could stop the arms. They stay stopped until it has spoken again."""
        silent = time.monotonic() - self._supervised_s > self._silence_s
        if silent and episode.moving:
            self._orphaned_revision = episode.revision
        return silent or self._orphaned_revision == episode.revision

    def _on_alive(self, _: object) -> None:
        self._supervised_s = time.monotonic()

    def figures(self) -> Mapping[str, object]:
        return {
            "chunk_age_ms": round(self._chunk_age_ms, 1),
            "last_refusal": self._pilot.refusal,
            "blocked_by": self._pilot.blocked,
            "speed": self._speed,
        }

    def _on_joints(self, data: bytes) -> None:
        try:
            self._pilot.observe_joints(*self._wire.read(data))
            before_s, self._heard_s, self._refusal = self._heard_s, time.monotonic(), ""
            if before_s == -math.inf:
                self.beat()
        except KemoError as error:
            self._refusal = f"refused {topics.JOINT_STATES.name}: {error}"

    def _on_leader(self, data: bytes) -> None:
        try:
            self._pilot.observe_leader(*self._wire.read(data))
        except KemoError as error:
            self._pilot.refusal = f"refused {topics.LEADER_STATES.name}: {error}"

    def _on_held(self, data: bytes) -> None:
        with suppress(KemoError):  # another graph's
            self._pilot.observe_held(self._own_wire.read(data)[1])

    def _on_chunk(self, message: msg.ActionChunk) -> None:
        if message.episode_id == self.episode.id:  # or a late one would push a good one out
            self._chunks.append(message)

    def _control(self) -> None:
        rate_hz = self.run.robot.control_rate_hz
        lead_s = min(_LEAD_S, _MAX_LEAD_PERIODS / rate_hz) * self.run.real
        for due_s in ticks(rate_hz, self.stopping, lead_s=lead_s):
            if lead_s and self.episode.teleop:  # the leaders' newest reading is worth more than an even beat
                time.sleep(max(due_s - time.monotonic(), 0.0))
            self._tick(due_s)

    def _tick(self, due_s: float = 0.0) -> None:
        pilot, before, episode = self._pilot, self._ticked, self.episode
        halted = self.signals or self.unnoticed or self._unsupervised(episode)
        pilot.enter(Episode(id=episode.id, phase=Phase.STOPPED) if halted else episode)
        if command := pilot.tick(max(due_s - time.monotonic(), 0.0)):
            data = self._own_wire.write(*command)
            pause_until(due_s)
            self._commands.publish(data)
        if self._chunks:
            self._submit(self._chunks.pop())
        self.counts["ticks"] += 1
        self._policy_ticks += episode.phase == Phase.RUNNING and not episode.teleop
        if episode.id != before.id:
            self._tally = Tally(self.counts)
        self._tally.tick(time.monotonic(), episode.phase == Phase.RUNNING)
        if episode.verdict and not before.verdict:
            self._reports.publish(msg.ControlStatus(episode_id=episode.id, **self._tally.figures()))
        self._ticked = episode
        if pilot.settled and not (halted and episode.moving):
            self.settle(episode)

    def _submit(self, message: msg.ActionChunk) -> None:
        clock, joints = self._pilot.clock, len(message.joint_names)
        positions = np.frombuffer(message.positions)
        # A ragged chunk becomes one long row, which the controller refuses by name.
        positions = (
            positions.reshape(-1, joints) if joints and not len(positions) % joints else positions[None]
        )
        chunk = Chunk(clock.time_of(time_ns(message.header.stamp)), message.period_s, positions)
        self._chunk_age_ms = 1000 * (clock.now_s() - chunk.start_s)
        self._pilot.submit(message.episode_id, chunk, message.joint_names)

    def _note_first_run(self) -> None:
        run = self.run
        proved = self._policy_ticks >= PROVING_S * run.robot.control_rate_hz and not self._estopped
        if run.real and run.mode == "rollout" and proved:
            mark_tried(run.first_run_marker)


NODE = ControllerNode
