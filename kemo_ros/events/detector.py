"""KEMO's event detector: motion peaks, then visual de-duplication. Offline and live runs share it."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from kemo_ros.errors import KemoError
from kemo_ros.events.peaks import PeakFinder
from kemo_ros.events.saliency import Saliency
from kemo_ros.events.settings import DetectorSettings, to_steps
from kemo_ros.robot import is_gripper

# Whatever the caller can later turn into images: the images themselves, a frame index, a scene.
Frame = TypeVar("Frame")


@dataclass(frozen=True)
class Event(Generic[Frame]):
    step: int
    confirmed_step: int
    saliency: float
    visual_change: float  # NaN if no images were compared
    accepted: bool
    reason: str
    frame: Frame


def visual_change(first: np.ndarray, second: np.ndarray) -> float:
    """The largest cosine distance over cameras, between two (cameras, width) embeddings."""
    lengths = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return float(np.max(1 - np.sum(first * second, axis=-1) / np.maximum(lengths, 1e-12)))


class EventDetector(Generic[Frame]):
    """Takes one episode, step by step. `embed` sees only candidates; None turns de-duplication off."""

    def __init__(
        self,
        settings: DetectorSettings,
        rate_hz: float,
        joint_names: Sequence[str],
        embed: Callable[[Frame], np.ndarray] | None,
    ) -> None:
        self._arm_joints = np.flatnonzero([not is_gripper(name) for name in joint_names])
        if not len(self._arm_joints):
            raise KemoError("events come from arm joints, but every joint is named as a gripper")
        self._embed, self._min_change = embed, settings.min_visual_change
        self._refractory_steps = round(settings.refractory_s * rate_hz)
        self.delay_steps = to_steps(settings.peak_s, rate_hz)
        self._saliency = Saliency(to_steps(settings.window_s, rate_hz), settings.start_motion_rad)
        self._peaks = PeakFinder(self.delay_steps)
        self._recent: deque[tuple[float, bool, Frame]] = deque(maxlen=self.delay_steps + 1)
        self._step = -1
        self._keyframe_step: int | None = None
        self._keyframe_embedding: np.ndarray | None = None

    @property
    def saliency(self) -> float:
        """Of the newest step."""
        return self._recent[-1][0]

    def push(self, joints: np.ndarray, frame: Frame) -> Event[Frame] | None:
        """Take the next step, and return the candidate that it confirms, if any."""
        self._step += 1
        saliency = self._saliency.push(joints[self._arm_joints].tolist())
        self._recent.append((saliency, self._saliency.started, frame))
        if not self._peaks.push(saliency):
            return None
        saliency, started, frame = self._recent[0]
        if not started:
            return None
        step = self._step - self.delay_steps
        return Event(step, self._step, saliency, *self._judge(step, frame), frame)

    def _judge(self, step: int, frame: Frame) -> tuple[float, bool, str]:
        if self._keyframe_step is not None and step - self._keyframe_step <= self._refractory_steps:
            return math.nan, False, "too soon after the last keyframe"
        embedding = self._embed(frame) if self._embed else None
        change, reason = math.nan, "first peak" if self._keyframe_step is None else "motion peak"
        if embedding is not None and self._keyframe_embedding is not None:
            change, reason = visual_change(embedding, self._keyframe_embedding), "the scene changed"
            if change <= self._min_change:
                return change, False, "looks like the last keyframe"
        self._keyframe_step, self._keyframe_embedding = step, embedding
        return change, True, reason


def label_episode(
    settings: DetectorSettings,
    rate_hz: float,
    joint_names: Sequence[str],
    joints: np.ndarray,
    embed: Callable[[int], np.ndarray] | None,
) -> list[Event[int]]:
    """Every candidate in a recorded episode of (frames, joints). `embed` takes a frame index."""
    detector = EventDetector(settings, rate_hz, joint_names, embed)
    return [event for index, row in enumerate(joints) if (event := detector.push(row, index))]
