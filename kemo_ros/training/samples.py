"""Datasets as training samples: observed joints, the instruction, and the chunk of actions that followed."""

import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kemo_ros.data.dataset import Dataset, Episode
from kemo_ros.data.layout import INFO
from kemo_ros.errors import FileError
from kemo_ros.events.settings import to_steps
from kemo_ros.policy.normalisation import Normalisation
from kemo_ros.robot import by_name

_STATISTICS_SAMPLES = 20_000


@dataclass(frozen=True)
class Span:
    """Where an episode lies among all the frames."""

    dataset: Dataset
    episode: Episode
    start: int
    held_out: bool

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + self.episode.length)


class Samples:
    """Frames are numbered through all the datasets, which must be of one robot.

    `frames` lists those to train on, and `held_out_frames` those of the episodes that are kept back. Joints
    and cameras are in the order of `dataset`, the first.
    """

    def __init__(
        self, datasets: Sequence[Dataset], chunk_s: float, sample_every_s: float, held_out_share: float = 0.0
    ) -> None:
        self.datasets, self.dataset = datasets, datasets[0]
        rate_hz, names = self.dataset.rate_hz, self.dataset.joint_names
        self.chunk_rows = max(2, to_steps(chunk_s, rate_hz))
        self.spans: list[Span] = []
        start = 0
        for index, dataset in enumerate(datasets):
            _check_trainable(dataset)
            _check_addable(dataset, datasets[:index])
            held_out = _held_out(dataset, held_out_share)
            for episode in dataset.episodes:
                self.spans.append(Span(dataset, episode, start, episode.index in held_out))
                start += episode.length
        self.joints, self._actions, self._clean_rows = map(
            np.concatenate, zip(*map(self._read, self.spans), strict=True)
        )
        self._bounds = np.array([*(span.start for span in self.spans), start])
        every = np.arange(0, start, to_steps(sample_every_s, rate_hz))
        self.all_frames = every[self._clean_rows[every] > 0]
        kept_back = np.array([span.held_out for span in self.spans])[self.span_of(self.all_frames)]
        self.frames, self.held_out_frames = self.all_frames[~kept_back], self.all_frames[kept_back]
        if not len(self.frames):
            raise FileError(self.dataset.root, "has no frames to learn from")
        some = self.frames[:: max(1, len(self.frames) // _STATISTICS_SAMPLES)]
        self.normalisation = Normalisation.fit(names, self.joints[some], self.chunks(some))

    @functools.cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.joints.data)
        digest.update(self._actions.data)
        for span in self.spans:
            videos = [span.episode.videos.get(key) for key in span.dataset.cameras.values()]
            sizes = [video[0].stat().st_size for video in videos if video]
            digest.update(repr((span.episode.length, span.episode.instruction, sizes)).encode())
        return digest.hexdigest()[:16]

    @property
    def instructions(self) -> list[str]:
        return sorted({span.episode.instruction for span in self.spans})

    def span_of(self, frames: np.ndarray) -> np.ndarray:
        """Each frame's place in `spans`."""
        return np.searchsorted(self._bounds, frames, "right") - 1

    def batch(self, frames: np.ndarray) -> dict[str, Any]:
        """Joints and actions are normalised. `valid` marks the rows of a chunk that are worth imitating."""
        joints = self.joints[frames]
        return {
            "joints": self.normalisation.joints(joints),
            "actions": self.normalisation.actions(self.chunks(frames), joints),
            "valid": (np.arange(self.chunk_rows) < self._clean_rows[frames, None]).astype(np.float32),
            "instructions": [self.spans[index].episode.instruction for index in self.span_of(frames)],
        }

    def chunks(self, frames: np.ndarray) -> np.ndarray:
        """(frames, rows, joints), as recorded. Past an episode's end, its last action is held."""
        last = self._bounds[self.span_of(frames) + 1] - 1
        return self._actions[np.minimum(frames[:, None] + np.arange(self.chunk_rows), last[:, None])]

    def _read(self, span: Span) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        dataset, episode, names = span.dataset, span.episode, self.dataset.joint_names
        frames = np.arange(episode.length)
        # A chunk is worth imitating only up to the next deliberate disturbance.
        disturbed = np.where(dataset.perturbed(episode), frames, episode.length + self.chunk_rows)
        return (
            np.ascontiguousarray(by_name(dataset.joints(episode), dataset.joint_names, names)),
            np.ascontiguousarray(by_name(dataset.actions(episode), dataset.action_names, names)),
            np.minimum.accumulate(disturbed[::-1])[::-1] - frames,
        )


def _held_out(dataset: Dataset, share: float) -> set[int]:
    """Whole episodes, as its neighbours would give a frame away. They are spread over the instructions."""
    by_instruction = sorted(dataset.episodes, key=lambda episode: episode.instruction)
    count = int(share * len(by_instruction) + 1e-9)
    places = ((2 * place + 1) * len(by_instruction) // (2 * count) for place in range(count))
    return {by_instruction[place].index for place in places}


def _check_trainable(dataset: Dataset) -> None:
    if sorted(dataset.action_names) != sorted(dataset.joint_names):
        cause = (
            f"actions must be position targets for the observed joints ({', '.join(dataset.joint_names)}), "
            f"but they are ({', '.join(dataset.action_names)})"
        )
        raise FileError(dataset.root / INFO, cause)
    if not dataset.cameras:
        raise FileError(dataset.root / INFO, "lists no camera, and the policy needs at least one")


def _check_addable(dataset: Dataset, earlier: Sequence[Dataset]) -> None:
    if any(dataset.root.samefile(other.root) for other in earlier):
        raise FileError(dataset.root, "is given twice")
    for first in earlier[:1]:
        own, wanted = _robot_of(dataset), _robot_of(first)
        for what in wanted:
            if own[what] != wanted[what]:
                cause = f"has {what} {own[what]}, but {first.root} has {wanted[what]}"
                raise FileError(dataset.root, cause)


def _robot_of(dataset: Dataset) -> dict[str, object]:
    units = dataset.joint_units
    return {
        "the robot": dataset.robot_type,
        "fps": dataset.rate_hz,
        "the joints": sorted(dataset.joint_names),
        "the units": units and dict(zip(dataset.joint_names, units, strict=False)),
        "the cameras": sorted(dataset.cameras),
    }
