"""Plans the next chunk from the newest step and the bank, while the last chunk plays."""

import logging
import threading
import time
from collections import deque
from collections.abc import Mapping

import numpy as np

from kemo_ros import msg
from kemo_ros.control.episode import Episode, Phase
from kemo_ros.memory.method import Recall
from kemo_ros.nodes import topics
from kemo_ros.nodes.base import HEARTBEAT_S, KemoNode
from kemo_ros.nodes.convert import packed, recall_of, time_msg
from kemo_ros.nodes.streams import Steps
from kemo_ros.runtime.policy import Observation, load_policy
from kemo_ros.step import Step

# A step that repeats a frame older than this is not acted on.
_MAX_FRAME_AGE_S = 0.2
_log = logging.getLogger(__name__)


class PolicyNode(KemoNode):
    def configure(self) -> None:
        self._policy = load_policy(self.run.bundle, self.options.engine)
        _log.info("engine: %s", self._policy.engine_name)
        self._recall: Recall | None = None
        self._due_step = 0
        self._inference_ms = 0.0
        # Inference has its own thread and sees only the newest request, so a slow model builds no backlog.
        self._request: deque[tuple[int, Step, Recall, np.random.Generator]] = deque(maxlen=1)
        self._requested = threading.Semaphore(0)
        self._chunks = self.publisher(topics.ACTION_CHUNK)
        self._steps = Steps(self, self._on_step, self.run.joint_names, self.run.cameras)
        self.subscribe_in_episode(topics.MEMORY, self._on_memory)
        self.spawn(self._plan_requests)

    def enter(self, episode: Episode, before: Episode) -> None:
        if episode.id != before.id:
            self._recall, self._rng = None, np.random.default_rng([self.options.seed, episode.index])
        self._due_step = 0
        self._steps.enter(episode, before)
        if self._recall:
            self.settle(episode)

    def problem(self) -> str:
        return self._steps.problem()

    def is_fault(self) -> bool:
        return True

    def figures(self) -> Mapping[str, object]:
        return {"inference_ms": round(self._inference_ms, 1), "engine": self._policy.engine_name}

    def _on_memory(self, memory: msg.Memory) -> None:
        if memory.model == self.run.bundle.fingerprint:
            self._recall = recall_of(memory)
            self.settle(self.episode)

    def _on_step(self, step: Step) -> None:
        wanted = self.episode.phase == Phase.RUNNING and step.index >= self._due_step
        if wanted and self._recall and step.oldest_s <= _MAX_FRAME_AGE_S:
            self._due_step = step.index + self._policy.manifest.replan_steps
            self._request.append((self.episode.id, step, self._recall, self._rng))
            self._requested.release()

    def _plan_requests(self) -> None:
        while not self.stopping.is_set():
            if self._requested.acquire(timeout=HEARTBEAT_S) and self._request:
                self._plan(*self._request.pop())

    def _plan(self, episode_id: int, step: Step, recall: Recall, rng: np.random.Generator) -> None:
        began_s = time.monotonic()
        plan = self._policy.plan(Observation(step.joints, step.images), recall, rng)
        self._inference_ms = 1000 * (time.monotonic() - began_s)
        chunk = msg.ActionChunk(
            episode_id=episode_id,
            joint_names=self.run.joint_names,
            period_s=1 / self.run.rate_hz,
            positions=packed("d", plan.positions),
            keyframe_ids=recall.keyframe_ids,
            attention=packed("f", plan.attention),
            gate=plan.gate,
        )
        chunk.header.stamp = time_msg(step.stamp_ns)
        self._chunks.publish(chunk)
        self.counts["chunks"] += 1


NODE = PolicyNode
