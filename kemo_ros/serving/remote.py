"""A served policy as its client sees it: keyframes go up once, and again if the server has lost them."""

import logging
import statistics
import time
import uuid
from collections import deque
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from kemo_ros.errors import KemoError
from kemo_ros.events.pictures import Images
from kemo_ros.runtime.keyframes import Keyframe
from kemo_ros.runtime.policy import Observation, Plan
from kemo_ros.serving import fields
from kemo_ros.serving.metadata import Metadata
from kemo_ros.serving.stock import stock_names
from kemo_ros.serving.wire import MAX_KEYFRAMES, RESEND

_MIN_PATIENCE_S = 2.0
_PATIENCE_REQUESTS = 4  # guidance alone can triple an inference
_log = logging.getLogger(__name__)


class Transport(Protocol):
    """Our Connection, or openpi's WebsocketClientPolicy."""

    def get_server_metadata(self) -> dict[str, Any]: ...

    def infer(self, request: dict[str, Any], /) -> dict[str, Any]: ...


class RemotePolicy:
    """Holds one episode's keyframes. One thread drives it; any may read `overdue`."""

    def __init__(self, transport: Transport, metadata: Metadata) -> None:
        self._transport, self._metadata = transport, metadata
        self._durations_s: deque[float] = deque([0.0], maxlen=5)
        self._deadline_s: float | None = None
        self._cumulative = metadata.memory.method().cumulative
        frame_bytes = len(metadata.cameras) * metadata.image_px**2 * 3 + 1000
        # As many as fit in one message beside the observation, which is how they go after a reconnect.
        self._capacity = min(MAX_KEYFRAMES, metadata.max_message_bytes // frame_bytes - 2)
        self.begin()

    @property
    def overdue(self) -> bool:
        """Whether the request now out has taken far longer than this server's usually do."""
        deadline_s = self._deadline_s
        return deadline_s is not None and time.monotonic() > deadline_s

    def begin(self) -> None:
        """Start an episode."""
        self._episode = uuid.uuid4().hex
        self._keyframes: dict[tuple[int, bool], Keyframe[Images]] = {}
        self._sent: set[tuple[int, bool]] = set()
        self._backlog: deque[Keyframe[Images]] = deque()  # for which the list has no room yet
        self.keyframe_ids: tuple[int, ...] = ()  # those that the last plan recalled

    def add(self, keyframe: Keyframe[Images]) -> None:
        if self._cumulative:
            self._backlog.append(keyframe)
        elif self._metadata.remembers:
            self._list(keyframe)

    def _list(self, keyframe: Keyframe[Images]) -> None:
        self._keyframes[keyframe.key] = keyframe
        if len(self._keyframes) > self._capacity:
            spare = (key for key in self._keyframes if key[0] not in self.keyframe_ids)
            del self._keyframes[key := next(spare, next(iter(self._keyframes)))]
            self._sent.discard(key)

    def warm(self, instruction: str = "") -> None:
        """Have the server compile its model, and learn how long it then takes. The episode is untouched."""
        metadata = self._metadata
        images = np.zeros((len(metadata.cameras), metadata.image_px, metadata.image_px, 3), np.uint8)
        blank, trial = (
            Observation(np.zeros(len(metadata.joints)), images, instruction),
            RemotePolicy(self._transport, metadata),
        )
        if metadata.memory.method().wants_step(0, metadata.rate_hz):
            trial.add(Keyframe(0, images, blank.joints, sampled=True))
        for _ in range(2):
            trial.plan(blank)
        self._durations_s = deque([trial._durations_s[-1]], maxlen=self._durations_s.maxlen)

    def plan(self, observation: Observation, rng: np.random.Generator | None = None) -> Plan:
        """With `rng`, the server's noise is drawn from it."""
        request = self._request(observation, rng)
        while True:
            # The server must take each step of a cumulative memory before the list lets go of it.
            while self._backlog and len(self._keyframes) - len(self._sent) < max(1, self._capacity // 2):
                self._list(self._backlog.popleft())
            plan = self._ask(request)
            if not self._backlog:
                return plan

    def _ask(self, request: dict[str, Any]) -> Plan:
        try:
            reply = self._send(request)
        except (KemoError, RuntimeError) as error:  # openpi's client raises the second
            if RESEND not in str(error):
                raise
            if self._cumulative and (0, True) not in self._keyframes:
                _log.warning(
                    "the server lost this episode's memory, and only its newest steps are sent again"
                )
            self._sent.clear()
            reply = self._send(request)
        actions = fields.required(reply, "actions", "the server's reply")
        positions = fields.rows(actions, "the server's actions", self._metadata, fewest=2)
        return self._plan_of(positions, reply)

    def _request(self, observation: Observation, rng: np.random.Generator | None) -> dict[str, Any]:
        metadata = self._metadata
        request: dict[str, Any] = {"state": observation.joints}
        if observation.instruction:
            request["prompt"] = observation.instruction
        if not metadata.kemo_protocol:
            planes = (image.transpose(2, 0, 1) for image in observation.images)
            return request | {"images": dict(zip(stock_names(metadata.cameras), planes, strict=True))}
        request |= {"images": self._named(observation.images), "episode": self._episode}
        if observation.leftover is not None:
            request |= {"leftover": observation.leftover, "delay_steps": observation.delay_steps}
        return request | ({"seed": int(rng.integers(2**63))} if rng else {})

    def _send(self, request: dict[str, Any]) -> dict[str, Any]:
        if self._metadata.kemo_protocol:
            request = request | {
                "keyframes": [self._entry(keyframe) for keyframe in self._keyframes.values()]
            }
        began_s, fresh = time.monotonic(), len(self._keyframes) - len(self._sent)
        usual_s = statistics.median_low(self._durations_s)
        self._deadline_s = began_s + _MIN_PATIENCE_S + (_PATIENCE_REQUESTS + fresh) * usual_s
        try:
            reply = self._transport.infer(request)
        finally:
            self._deadline_s = None
        self._durations_s.append(time.monotonic() - began_s)
        self._sent = set(self._keyframes)
        return reply

    def _entry(self, keyframe: Keyframe[Images]) -> dict[str, Any]:
        entry = {"id": keyframe.id, "sampled": keyframe.sampled}
        if keyframe.key in self._sent:
            return entry
        more = {"state": keyframe.joints, "action": keyframe.action, "kind": keyframe.kind}
        given = {name: value for name, value in more.items() if value is not None}
        return entry | {"images": self._named(keyframe.frame), **given}

    def _named(self, images: Images) -> dict[str, np.ndarray]:
        return dict(zip(self._metadata.cameras, images, strict=True))

    def _plan_of(self, positions: np.ndarray, reply: Mapping[str, Any]) -> Plan:
        if not self._metadata.kemo_protocol:
            return Plan(positions, np.zeros(0), 0.0)
        try:
            memory = reply["memory"]
            self.keyframe_ids = tuple(
                fields.whole(value, "a keyframe id") for value in memory["keyframe_ids"]
            )
            return Plan(
                positions,
                fields.numbers(memory["attention"], "attention").ravel(),
                float(memory["gate"]),
                fields.numbers(memory.get("events", ()), "events").ravel(),
                None if memory.get("progress") is None else float(memory["progress"]),
                tuple(fields.text(phrase, "a phrase") for phrase in memory.get("phrases", ())),
            )
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise KemoError("the server's reply does not say what it recalled") from error
