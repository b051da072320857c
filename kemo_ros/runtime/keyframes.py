"""From steps to what a memory is written with. Lockstep, the live graph and remote clients share it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

import numpy as np

from kemo_ros.events.detector import Event, EventDetector, Frame
from kemo_ros.events.pictures import Images
from kemo_ros.images import fit_square
from kemo_ros.memory.method import Method, Writer
from kemo_ros.runtime.detection import Detection


@dataclass(frozen=True, eq=False)
class Keyframe(Generic[Frame]):
    """An accepted event, or if `sampled`, a step that the memory method asked for."""

    id: int  # its step
    frame: Frame
    joints: np.ndarray
    sampled: bool = False

    @property
    def key(self) -> tuple[int, bool]:
        """Unique within an episode."""
        return self.id, self.sampled

    def write_to(self, writer: Writer[Frame]) -> None:
        (writer.observe if self.sampled else writer.add)(self.id, self.frame, self.joints)


class KeyframeFinder(Generic[Frame]):
    """Takes one episode, step by step. `look` gives a frame's images."""

    def __init__(self, detection: Detection, method: Method | None, look: Callable[[Frame], Images]) -> None:
        self._method, self._rate_hz = method, detection.rate_hz
        size_px = detection.encoder.image_px if detection.encoder else 0
        self.detector: EventDetector[Keyframe[Frame]] = detection.detector(
            lambda moment: [fit_square(image, size_px) for image in look(moment.frame)]
        )
        self._step = 0

    def push(
        self, joints: np.ndarray, frame: Frame
    ) -> tuple[Event[Keyframe[Frame]] | None, list[Keyframe[Frame]]]:
        """The candidate that this step confirms, if any, and what the memory should now be given."""
        step, self._step = self._step, self._step + 1
        event = self.detector.push(joints, Keyframe(step, frame, joints))
        wanted = self._method and self._method.wants_step(step, self._rate_hz)
        keyframes = [Keyframe(step, frame, joints, sampled=True)] if wanted else []
        if event and event.accepted:
            keyframes.append(event.frame)
        return event, keyframes
