"""A policy in this process, with one episode's memory. `serving.remote` offers the same of a served one."""

import numpy as np

from kemo_ros.memory.method import Recall, Writer
from kemo_ros.runtime.encoder import Images
from kemo_ros.runtime.keyframes import Keyframe
from kemo_ros.runtime.policy import Observation, Plan, Policy


class LocalPolicy:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.begin()

    @property
    def keyframe_ids(self) -> tuple[int, ...]:
        return (self.given or self._writer.recall).keyframe_ids

    def begin(self) -> None:
        """Start an episode."""
        self._writer: Writer[Images] = self._policy.writer(lambda images: images)
        self.given: Recall | None = None  # a memory written elsewhere, to be read in place of its own

    def add(self, keyframe: Keyframe[Images]) -> None:
        keyframe.write_to(self._writer)

    def plan(self, observation: Observation, rng: np.random.Generator) -> Plan:
        return self._policy.plan(observation, self.given or self._writer.recall, rng)
