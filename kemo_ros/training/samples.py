"""A dataset as training samples: observed joints, and the chunk of actions that followed."""

import hashlib
from dataclasses import dataclass

import numpy as np

from kemo_ros.data.dataset import Dataset, Episode
from kemo_ros.data.layout import INFO
from kemo_ros.errors import FileError
from kemo_ros.events.settings import to_steps
from kemo_ros.policy.normalisation import Normalisation
from kemo_ros.robot import by_name
from kemo_ros.training.config import TrainingConfig

_STATISTICS_SAMPLES = 20_000


@dataclass(frozen=True)
class Span:
    """Where an episode lies among all the dataset's frames."""

    episode: Episode
    start: int

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + self.episode.length)


class Samples:
    """Frames are numbered through the whole dataset. `frames` lists those that are samples."""

    def __init__(self, dataset: Dataset, config: TrainingConfig) -> None:
        _check_trainable(dataset)
        self.dataset, rate_hz, names = dataset, dataset.rate_hz, dataset.joint_names
        self.chunk_rows = max(2, to_steps(config.chunk_s, rate_hz))
        self.spans: list[Span] = []
        parts, start = [], 0
        for episode in dataset.episodes:
            joints, frames = dataset.joints(episode), np.arange(episode.length)
            actions = by_name(dataset.actions(episode), dataset.action_names, names)
            self.spans.append(Span(episode, start))
            # A chunk is worth imitating only up to the next deliberate disturbance.
            disturbed = np.where(dataset.perturbed(episode), frames, episode.length + self.chunk_rows)
            clean_rows = np.minimum.accumulate(disturbed[::-1])[::-1] - frames
            parts.append((joints, actions, clean_rows, np.full(episode.length, start + episode.length - 1)))
            start += episode.length
        self.joints, self._actions, self._clean_rows, self._last_frame = map(
            np.concatenate, zip(*parts, strict=True)
        )
        every = np.arange(0, start, to_steps(config.sample_every_s, rate_hz))
        self.frames = every[self._clean_rows[every] > 0]
        if not len(self.frames):
            raise FileError(dataset.root, "has no frames to learn from")
        some = self.frames[:: max(1, len(self.frames) // _STATISTICS_SAMPLES)]
        self.normalisation = Normalisation.fit(names, self.joints[some], self._chunks(some))

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.joints.tobytes() + self._actions.tobytes()).hexdigest()[:16]

    def batch(self, frames: np.ndarray) -> dict[str, np.ndarray]:
        joints = self.joints[frames]
        return {
            "joints": self.normalisation.joints(joints),
            "actions": self.normalisation.actions(self._chunks(frames), joints),
            "valid": (np.arange(self.chunk_rows) < self._clean_rows[frames, None]).astype(np.float32),
        }

    def _chunks(self, frames: np.ndarray) -> np.ndarray:
        """Past an episode's end, its last action is held."""
        return self._actions[
            np.minimum(frames[:, None] + np.arange(self.chunk_rows), self._last_frame[frames, None])
        ]


def _check_trainable(dataset: Dataset) -> None:
    if sorted(dataset.action_names) != sorted(dataset.joint_names):
        cause = (
            f"actions must be position targets for the observed joints ({', '.join(dataset.joint_names)}), "
            f"but they are ({', '.join(dataset.action_names)})"
        )
        raise FileError(dataset.root / INFO, cause)
    if not dataset.cameras:
        raise FileError(dataset.root / INFO, "lists no camera, and the policy needs at least one")
