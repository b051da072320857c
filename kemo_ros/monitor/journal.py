"""What the topics have said about one episode."""

import math
from collections import deque
from typing import Any

from builtin_interfaces.msg import Time

from kemo_ros import msg
from kemo_ros.monitor.view import Candidate, Slot
from kemo_ros.nodes import topics

TRACE_S = 20.0
_MAX_CANDIDATES = 1024


def _seconds(stamp: Time) -> float:
    return stamp.sec + stamp.nanosec / 1e9


class Journal:
    """Latched messages come again after a reconnection, so each `add` ignores what is not new."""

    def __init__(self) -> None:
        self.task = msg.TaskStatus()
        self.memory: msg.Memory | None = None
        self.chunk: msg.ActionChunk | None = None
        self._trace: deque[tuple[float, float]] = deque()
        self._events: deque[tuple[msg.Event, int | None]] = deque(maxlen=_MAX_CANDIDATES)
        self._images: dict[int, Any] = {}  # by keyframe id, in order of arrival
        self._accepted = 0

    def add(self, message: Any) -> None:
        match message:
            case msg.Saliency():
                self._add_saliency(_seconds(message.header.stamp), message.saliency)
            case msg.Event() if (
                not self._events or message.confirmed_step > self._events[-1][0].confirmed_step
            ):
                self._accepted += message.accepted
                self._events.append((message, self._accepted if message.accepted else None))
            case msg.Keyframe():
                self._add_keyframe(message)
            case msg.Memory():
                self.memory = message
            case msg.ActionChunk():
                self.chunk = message
            case msg.TaskStatus():
                self.task = message

    def trace(self, start: Time) -> list[tuple[float, float]]:
        start_s = _seconds(start)
        return [(stamp_s - start_s, saliency) for stamp_s, saliency in self._trace] if start_s else []

    def candidates(self, start: Time) -> list[Candidate]:
        return [_candidate(event, number, start) for event, number in self._events] if start.sec else []

    def bank(self, start: Time) -> list[Slot]:
        images = self._images
        ids = self.memory.keyframe_ids if self.memory else sorted(images)
        found = {
            e.step: _candidate(e, number, start) for e, number in self._events if number and e.step in ids
        }
        # A policy without memory sends no attention.
        shares = dict(zip(self.chunk.keyframe_ids, self.chunk.attention, strict=False)) if self.chunk else {}
        return [Slot(step, found.get(step), images.get(step, ()), shares.get(step)) for step in ids]

    def _add_keyframe(self, keyframe: msg.Keyframe) -> None:
        """A memory may keep its oldest keyframes, so those it holds are never the ones to go."""
        self._images.setdefault(keyframe.id, keyframe.images)
        held = set(self.memory.keyframe_ids) if self.memory else set()
        for step in [step for step in self._images if step not in held][: -topics.KEYFRAMES.depth]:
            del self._images[step]

    def _add_saliency(self, stamp_s: float, saliency: float) -> None:
        if math.isfinite(saliency) and (not self._trace or stamp_s > self._trace[-1][0]):
            self._trace.append((stamp_s, saliency))
            while stamp_s - self._trace[0][0] > TRACE_S:
                self._trace.popleft()


def _candidate(event: msg.Event, number: int | None, start: Time) -> Candidate:
    time_s = _seconds(event.header.stamp) - _seconds(start)
    return Candidate(time_s, event.saliency, event.reason, event.visual_change, number)
