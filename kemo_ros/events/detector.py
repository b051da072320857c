"""What every detector offers. Labelling, lockstep evaluation and the live node all push steps through one."""

from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

# Whatever the caller can later turn into images: the images themselves, a frame index, a scene.
Frame = TypeVar("Frame")


@dataclass(frozen=True)
class Event(Generic[Frame]):
    step: int
    confirmed_step: int
    saliency: float
    visual_change: float  # a cosine distance; NaN if no images were compared
    accepted: bool
    reason: str
    frame: Frame


class EventDetector(Protocol[Frame]):
    """Takes one episode, step by step. Accepted events come in rising step order."""

    @property
    def saliency(self) -> float:
        """Of the newest step: 1 when still, lower when moving."""

    def push(self, joints: np.ndarray, frame: Frame) -> Event[Frame] | None:
        """Take the next step, and return the candidate that it confirms, if any."""


def find_events(detector: EventDetector[int], joints: np.ndarray) -> list[Event[int]]:
    """Every candidate in a recorded episode of (frames, joints). A frame is its index."""
    return [event for index, row in enumerate(joints) if (event := detector.push(row, index))]
