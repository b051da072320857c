"""Plans the next chunk from the newest step and the memory, while the last chunk plays."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kemo_ros import msg
from kemo_ros.control.chunk import Chunk
from kemo_ros.control.episode import Episode, Phase
from kemo_ros.control.planner import NOT_FINITE, Planner, Request, following_tolerance
from kemo_ros.errors import KemoError
from kemo_ros.events.pictures import Images
from kemo_ros.memory.method import Recall
from kemo_ros.nodes import topics
from kemo_ros.nodes.base import HEARTBEAT_S, KemoNode
from kemo_ros.nodes.convert import keyframe_msg, keyframe_of, memory_msg, packed, recall_of, time_msg
from kemo_ros.nodes.keyframe_log import KeyframeFeed, KeyframePublisher
from kemo_ros.nodes.passing import Passing
from kemo_ros.nodes.streams import Steps
from kemo_ros.priority import ordinary_priority
from kemo_ros.runtime.keyframes import Keyframe, heard
from kemo_ros.runtime.local import LocalPolicy
from kemo_ros.runtime.policy import Observation, Plan, load_policy
from kemo_ros.serving.connection import Connection, ConnectionLost
from kemo_ros.serving.remote import RemotePolicy
from kemo_ros.step import NS_PER_S, Step, step_time_ns

# A step that repeats a frame older than this is not acted on.
_MAX_FRAME_AGE_S = 0.2
_RETRY_S = 0.5
_WARMING = "waiting for the server's first answer"
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Job:
    episode: Episode
    step: Step
    request: Request
    observation: Observation
    recall: Recall | None  # None if the policy keeps the memory itself
    rng: np.random.Generator


class PolicyNode(KemoNode):
    """Inference has a thread of its own, so that heartbeats go on however long it takes.

    That thread is real-time only between computations, so that a finished plan waits for nothing.
    """

    def configure(self) -> None:
        run = self.run
        self._policy, self._engine, self._trouble = self._open_policy()
        _log.info("engine: %s", self._engine)
        tolerance = following_tolerance(run.robot, run.joint_names, run.speed)
        self._planner = Planner(run.rate_hz, run.metadata.replan_steps, tolerance)
        self._planning = threading.Lock()
        self._jobs: deque[_Job] = deque(maxlen=1)
        self._keyframes: deque[tuple[int, Keyframe[Images]]] = deque()  # with their episodes' ids
        self._work = threading.Event()
        self._recall: Recall | None = None
        self._ready = False  # whether the memory can be planned with
        self._newest_step = self._begun_id = 0
        self._offered = 0
        self._remembered: tuple[tuple[int, ...], int] | None = None  # as last published
        self._inference_ms, self._told = 0.0, set[str]()
        self._flaw, self._offered_to_memory = Passing(), 0
        self._method = run.memory.method()
        self._example = (lambda _: ()) if run.memory_node else run.load_examples()
        self._heard = KeyframePublisher(self) if self._method.kinds() else None
        self._chunks = self.publisher(topics.ACTION_CHUNK)
        self._message = msg.ActionChunk(joint_names=run.joint_names, period_s=1 / run.rate_hz)
        self._steps = Steps(self, self._on_step, run.joint_names, run.cameras)
        if run.memory_node:
            self.subscribe_in_episode(topics.MEMORY, self._on_memory)
        else:
            self._memory = self.publisher(topics.MEMORY)
            self._feed = KeyframeFeed(self, self._on_keyframe)
        self.priority = 5 * run.real
        self.spawn(self._infer)

    def _open_policy(self) -> tuple[LocalPolicy | RemotePolicy, str, str]:
        """The policy, what runs it, and why it is not ready."""
        if not (url := self.options.server):
            policy = load_policy(self.run.bundle, self.options.engine)
            return LocalPolicy(policy), policy.engine_name, ""
        connection = Connection(url)
        if connection.get_server_metadata().get("model") != self.run.metadata.model and not self.run.stock:
            raise KemoError(f"{url} now serves another model")
        self.spawn(lambda: connection.close() if self.stopping.wait() else None)
        return RemotePolicy(connection, self.run.metadata), url, _WARMING

    def enter(self, episode: Episode, before: Episode) -> None:
        run = self.run
        if episode.id != before.id:
            self._recall, self._rng = None, np.random.default_rng([self.options.seed, episode.index])
            self._offered_to_memory = 0
            self._ready = not (
                run.memory_node or self._method.wants_step(run.first_step(episode.index), run.rate_hz)
            )
            if not run.memory_node:
                self._feed.begin(episode)
            self._work.set()
        if (episode.id, episode.phase, episode.teleop) != (before.id, before.phase, before.teleop):
            with self._planning:
                self._planner.reset()
        self._steps.enter(episode, before)
        if self._recall or not run.memory_node:
            self.settle(episode)

    def problem(self) -> str:
        silent = isinstance(self._policy, RemotePolicy) and self._policy.overdue
        trouble = "the server has gone silent" if silent else self._trouble
        return self._steps.problem() or trouble or str(self._flaw)

    def is_fault(self) -> bool:
        return True

    def figures(self) -> Mapping[str, object]:
        with self._planning:
            chunking = {"delay_steps": self._planner.delay_steps, "seam": round(self._planner.seam, 4)}
        return {"inference_ms": round(self._inference_ms, 1), "engine": self._engine, **chunking}

    def _on_memory(self, memory: msg.Memory) -> None:
        if memory.model == self.run.metadata.model and memory.offered >= self._offered_to_memory:
            self._offered_to_memory = memory.offered  # a late message holds less
            self._recall, self._ready = recall_of(memory), True
            self.settle(self.episode)

    def _on_keyframe(self, message: msg.Keyframe) -> None:
        self._keyframes.append((message.episode_id, keyframe_of(message)))
        self._ready = True
        self._work.set()

    def _on_step(self, step: Step) -> None:
        episode, self._newest_step = self.episode, step.index
        wanted = episode.phase == Phase.RUNNING and not episode.teleop
        if not (wanted and self._ready and step.oldest_s <= _MAX_FRAME_AGE_S):
            return
        with self._planning:
            request = self._planner.ask(step.index, step.joints)
        if request:
            observation = Observation(
                step.joints, step.images, episode.instruction, request.leftover, request.delay_steps
            )
            self._jobs.append(_Job(episode, step, request, observation, self._recall, self._rng))
            self._work.set()

    def _infer(self) -> None:
        while not self.stopping.is_set():
            self._work.clear()
            job = self._jobs.pop() if self._jobs else None
            try:
                self._remember()
                if self._trouble and isinstance(self._policy, RemotePolicy):
                    with ordinary_priority():
                        self._policy.warm(self.run.instruction)
                    self._trouble = ""
                if job and job.episode.id == self._begun_id:
                    self._plan(job)
            except KemoError as error:
                self._fail(error)
            if job:
                with self._planning:
                    self._planner.abandon(job.request)
            self._work.wait(HEARTBEAT_S)

    def _fail(self, error: KemoError) -> None:
        """A server may come back. Real arms hold meanwhile, whatever the cause: ending would park them."""
        if self.stopping.is_set():
            return
        passing = isinstance(error, ConnectionLost) or self.run.real
        if not (passing and self.options.server) or self._trouble == _WARMING:
            raise error
        self._trouble = str(error)
        self.stopping.wait(_RETRY_S)

    def _remember(self) -> None:
        episode = self.episode  # read once, as another thread replaces it
        episode_id = episode.id
        if episode_id != self._begun_id:
            self._policy.begin()
            self._listener = self._method.listener(self.run.rate_hz)
            with ordinary_priority():
                for keyframe in self._example(episode.index):
                    self._policy.add(keyframe)
            self._begun_id, self._offered, self._remembered = episode_id, 0, None
        while self._keyframes and self._keyframes[0][0] <= episode_id:
            owner_id, keyframe = self._keyframes.popleft()
            if owner_id == episode_id:
                with ordinary_priority():
                    self._policy.add(keyframe)
                self.counts["keyframes"] += 1
                self._offered += 1
        if not self.run.memory_node and (self._policy.keyframe_ids, self._offered) != self._remembered:
            ids, offered = self._remembered = (self._policy.keyframe_ids, self._offered)
            self._memory.publish(memory_msg(episode_id, self.run.metadata.model, Recall(ids, {}), offered))

    def _plan(self, job: _Job) -> None:
        if isinstance(self._policy, LocalPolicy):
            self._policy.given = job.recall
        with ordinary_priority():
            began_s = time.monotonic()
            plan = self._policy.plan(job.observation, job.rng)
            self._inference_ms = 1000 * (time.monotonic() - began_s)
        with self._planning:
            chunk = self._planner.answer(job.request, plan.positions, self._next_step(job.episode))
            overlapping, dropped = self._planner.overlapping, self._planner.dropped
        if chunk:
            self._publish(job.episode, chunk, plan)
        elif dropped:
            self.counts["dropped_plans"] += 1
            self._tell_once(f"dropped a plan that {dropped}")
            if dropped == NOT_FINITE:
                self._flaw.note(f"the model's plan {dropped}")
        if not overlapping:
            self._tell_once("inference is too slow to overlap with motion, so the arms stop for each plan")
        if self._heard:
            planned = Keyframe(job.step.index, job.step, job.step.joints)
            for event in heard(self._listener, planned, plan.events):
                self._heard.publish(keyframe_msg(job.episode.id, event, self.run.cameras))
        self._remember()

    def _next_step(self, episode: Episode) -> int:
        """The first whose command has not been sent. Real cameras deliver steps well after their time."""
        now_ns = (self._steps if self.options.part == "gpu" else self.clock).now_ns()
        by_clock = (now_ns - episode.start_ns) / NS_PER_S * self.run.rate_hz if self.run.real else 0
        return max(self._newest_step + 1, math.ceil(by_clock))

    def _publish(self, episode: Episode, chunk: Chunk, plan: Plan) -> None:
        message = self._message  # filled in again, as making one is slow
        message.episode_id, message.positions = episode.id, packed("d", chunk.positions)
        message.keyframe_ids = packed("I", self._policy.keyframe_ids)
        message.attention, message.gate = packed("f", plan.attention), plan.gate
        message.progress, message.phrases = -1.0 if plan.progress is None else plan.progress, plan.phrases
        message.header.stamp = time_msg(step_time_ns(episode.start_ns, int(chunk.start_s), self.run.rate_hz))
        self._chunks.publish(message)
        self.counts["chunks"] += 1

    def _tell_once(self, news: str) -> None:
        if news not in self._told:
            self._told.add(news)
            _log.warning("%s (it took %.0f ms)", news, self._inference_ms)


NODE = PolicyNode
