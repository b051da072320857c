"""Answers one client's requests. It knows nothing of sockets."""

import itertools
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from kemo_ros.errors import KemoError
from kemo_ros.events.pictures import Images
from kemo_ros.policy.family import find_family
from kemo_ros.runtime.keyframes import Keyframe
from kemo_ros.runtime.policy import Observation, Policy
from kemo_ros.serving import fields
from kemo_ros.serving.memory import ClientMemory
from kemo_ros.serving.metadata import Metadata
from kemo_ros.serving.tokens import TokenCache
from kemo_ros.serving.wire import MAX_KEYFRAMES

_OPENING = (0, True)
_WRAPPER = "kemo_ros.serving.wrapper.KemoClient does this for an openpi loop"


class Session:
    def __init__(self, policy: Policy, metadata: Metadata, cache: TokenCache) -> None:
        self._policy, self._metadata, self._cache = policy, metadata, cache
        self._method, self._memory = metadata.memory.method(), ClientMemory(policy, cache)
        family = find_family(policy.manifest.policy)
        self._needs_instruction = family.needs_instruction and "" not in metadata.instructions
        self._rng = np.random.default_rng()

    def infer(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """The reply, or a KemoError that says what is wrong with the request."""
        observation, episode, seed = self._observation(request), request.get("episode"), request.get("seed")
        if episode is not None and not isinstance(episode, int):
            episode = fields.text(episode, "episode")
        rng = self._rng if seed is None else np.random.default_rng(fields.whole(seed, "seed", 2**64))
        listed = self._keyframes(request, observation) if self._metadata.remembers else []
        began_s, encoded = time.monotonic(), self._cache.encoded
        recall = self._memory.recall(episode, self._with_opening(episode, listed, observation))
        plan = self._policy.plan(observation, recall, rng)
        return {
            "actions": np.asarray(plan.positions, np.float32),
            # Lists, not arrays: openpi's ActionChunkBroker takes a row from every array in a reply.
            "memory": {
                "keyframe_ids": list(recall.keyframe_ids),
                "attention": plan.attention.tolist(),
                "gate": plan.gate,
                "events": plan.events.tolist(),
                "phrases": list(plan.phrases),
                "progress": plan.progress,
                "encoded": self._cache.encoded - encoded,
            },
            "policy_timing": {"infer_ms": 1000 * (time.monotonic() - began_s)},
        }

    def _observation(self, request: Mapping[str, Any]) -> Observation:
        metadata, leftover, prompt = self._metadata, request.get("leftover"), request.get("prompt")
        instruction = metadata.instruction if prompt is None else fields.text(prompt, "prompt")
        if self._needs_instruction and not instruction.strip():
            raise KemoError("the request has no 'prompt', and this model would move without an instruction")
        return Observation(
            fields.joints(fields.required(request, "state"), "state", metadata),
            fields.images(fields.required(request, "images"), "images", metadata),
            instruction,
            None if leftover is None else fields.rows(leftover, "leftover", metadata, fewest=1),
            fields.whole(request.get("delay_steps", 0), "delay_steps", 1000),
        )

    def _keyframes(self, request: Mapping[str, Any], now: Observation) -> list[Keyframe[Images | None]]:
        name, entries = self._metadata.memory.name, request.get("keyframes")
        if entries is None:
            raise KemoError(
                f"the request has no 'keyframes', and the memory '{name}' would run blind. "
                f"List the episode's keyframes, or [] before the first; {_WRAPPER}"
            )
        if not isinstance(entries, list) or len(entries) > MAX_KEYFRAMES:
            raise KemoError(f"keyframes must be a list of at most {MAX_KEYFRAMES} entries")
        listed = [self._keyframe(entry, f"keyframes[{index}]", now) for index, entry in enumerate(entries)]
        for sampled in (False, True):
            ids = [keyframe.id for keyframe in listed if keyframe.sampled == sampled]
            if any(later <= earlier for earlier, later in itertools.pairwise(ids)):
                raise KemoError("keyframes must be listed once each, oldest first, with rising ids")
        if self._method.takes_steps and not any(keyframe.sampled for keyframe in listed):
            raise KemoError(f"the memory '{name}' needs steps listed as sampled keyframes; {_WRAPPER}")
        return listed

    def _keyframe(self, entry: Any, where: str, now: Observation) -> Keyframe[Images | None]:
        metadata, entry = self._metadata, entry if isinstance(entry, dict) else {"id": entry}
        step = fields.whole(fields.required(entry, "id", where), f"{where}.id")
        images, joints, sampled = entry.get("images"), now.joints, entry.get("sampled", False)
        if not isinstance(sampled, bool):
            raise KemoError(f"{where}.sampled must be true or false")
        action = kind = None
        if images is not None:
            images = fields.images(images, f"{where}.images", metadata)
            if self._method.takes_actions and sampled and step:
                action = fields.joints(fields.required(entry, "action", where), f"{where}.action", metadata)
            if (kinds := len(self._method.kinds())) and not sampled:
                kind = fields.whole(fields.required(entry, "kind", where), f"{where}.kind", kinds)
            if "state" in entry or self._method.takes_joints:
                joints = fields.joints(fields.required(entry, "state", where), f"{where}.state", metadata)
        return Keyframe(step, images, joints, sampled, action, kind)

    def _with_opening(
        self, episode: object, listed: list[Keyframe[Images | None]], now: Observation
    ) -> list[Keyframe[Images | None]]:
        """For a method that keeps step 0 and a client that does not list it: the episode's first request."""
        method = self._method
        wanted = not method.takes_steps and method.wants_step(0, self._metadata.rate_hz)
        if not wanted or any(keyframe.key == _OPENING for keyframe in listed):
            return listed
        first = not listed and self._memory.keys(episode) != [_OPENING]
        return [Keyframe(0, now.images if first else None, now.joints, sampled=True), *listed]
