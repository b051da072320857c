"""KEMO's published detector: motion peaks, then visual de-duplication."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Generic

import numpy as np

from kemo_ros.errors import KemoError
from kemo_ros.events.detector import Event, Frame
from kemo_ros.events.peaks import PeakFinder
from kemo_ros.events.saliency import Saliency
from kemo_ros.events.settings import DetectorSettings, to_steps
from kemo_ros.robot import is_gripper

_SHARE_OF_TYPICAL_CHANGE = 0.1


def visual_change(first: np.ndarray, second: np.ndarray) -> float:
    """The largest cosine distance over cameras, between two (cameras, width) embeddings."""
    lengths = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return float(np.max(1 - np.sum(first * second, axis=-1) / np.maximum(lengths, 1e-12)))


class PaperDetector(Generic[Frame]):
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


def fit_visual_threshold(
    settings: DetectorSettings, episodes: Iterable[Sequence[np.ndarray]]
) -> DetectorSettings:
    """Fit the threshold to an encoder's own scale of distances, from each episode's candidate embeddings.

    Most neighbouring candidates are different events, so their median distance is a real change,
    and a small share of it is a repeat.
    """
    changes = [visual_change(*pair) for embeddings in episodes for pair in itertools.pairwise(embeddings)]
    if not changes:
        return settings
    threshold = max(0.0, _SHARE_OF_TYPICAL_CHANGE * float(np.median(changes)))
    return settings.model_copy(update={"min_visual_change": threshold})
