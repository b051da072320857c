"""From steps to what a memory is written with. Lockstep, the live graph and remote clients share it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np

from kemo_ros.events.detector import Event, EventDetector, Frame
from kemo_ros.events.pictures import Images
from kemo_ros.images import fit_square
from kemo_ros.memory.method import Listener, Method, Writer
from kemo_ros.runtime.detection import Detection


@dataclass(frozen=True, eq=False)
class Keyframe(Generic[Frame]):
    """An accepted event; or if `sampled`, a step that the memory method asked for."""

    id: int  # its step
    frame: Frame
    joints: np.ndarray
    sampled: bool = False
    action: np.ndarray | None = None  # the command of the step before, for a method that takes it
    kind: int | None = None  # if it was the policy that reported the event

    @property
    def key(self) -> tuple[int, bool]:
        """Unique within an episode."""
        return self.id, self.sampled

    def write_to(self, writer: Writer[Frame]) -> None:
        if self.action is not None:
            writer.executed(self.action)
        if self.kind is not None:
            writer.hear(self.id, self.frame, self.kind)
        else:
            (writer.observe if self.sampled else writer.add)(self.id, self.frame, self.joints)


def heard(listener: Listener, planned: Keyframe[Frame], events: np.ndarray) -> list[Keyframe[Frame]]:
    """What the memory should be given after a plan for the step `planned`, which reported `events`."""
    return [replace(keyframe, kind=kind) for keyframe, kind in listener.push(planned.id, planned, events)]


class KeyframeFinder(Generic[Frame]):
    """Takes one episode, step by step. `look` gives a frame's images."""

    def __init__(self, detection: Detection, method: Method | None, look: Callable[[Frame], Images]) -> None:
        self._method, self._rate_hz = method, detection.rate_hz
        size_px = detection.encoder.image_px if detection.encoder else 0
        self.detector: EventDetector[Keyframe[Frame]] = detection.detector(
            lambda moment: [fit_square(image, size_px) for image in look(moment.frame)]
        )
        self._command: np.ndarray | None = None
        self.steps = 0

    def commanded(self, command: np.ndarray) -> None:
        """Take the command of the step that was last pushed. Without one, the arms count as holding."""
        self._command = command

    def push(
        self, joints: np.ndarray, frame: Frame
    ) -> tuple[Event[Keyframe[Frame]] | None, list[Keyframe[Frame]]]:
        """The candidate that this step confirms, if any, and what the memory should now be given."""
        step, self.steps, method = self.steps, self.steps + 1, self._method
        command, self._command = self._command, None
        event = self.detector.push(joints, Keyframe(step, frame, joints))
        keyframes = []
        if method and method.wants_step(step, self._rate_hz):
            action = (joints if command is None else command) if step and method.takes_actions else None
            keyframes.append(Keyframe(step, frame, joints, True, action))
        if event and event.accepted and (not method or method.takes_keyframes):
            keyframes.append(event.frame)
        return event, keyframes
