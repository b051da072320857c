"""Datasets as training samples: observed joints, the instruction, and the chunk of actions that followed."""

import functools
import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kemo_ros.data.dataset import Dataset, Episode
from kemo_ros.data.layout import INFO
from kemo_ros.errors import FileError
from kemo_ros.events.settings import to_steps
from kemo_ros.policy.normalisation import Normalisation, nearly_constant
from kemo_ros.robot import by_name

_STATISTICS_SAMPLES = 20_000
_log = logging.getLogger(__name__)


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


class Recordings:
    """Datasets of one robot, with frames numbered through them all. `all_frames` lists the samples.

    Joints and cameras are in the order of `dataset`, the first.
    """

    def __init__(
        self, datasets: Sequence[Dataset], sample_every_s: float, held_out_share: float = 0.0
    ) -> None:
        self.datasets, self.dataset = datasets, datasets[0]
        self.spans: list[Span] = []
        start = 0
        for index, dataset in enumerate(datasets):
            _check_addable(dataset, datasets[:index])
            held_out = _held_out(dataset, held_out_share)
            for episode in dataset.episodes:
                self.spans.append(Span(dataset, episode, start, episode.index in held_out))
                start += episode.length
        self._bounds = np.array([*(span.start for span in self.spans), start])
        self.joints = self._gathered(lambda dataset, episode: (dataset.joints(episode), dataset.joint_names))
        # From each episode's start, as are the steps that a memory samples: most then need no more encoding.
        stride = to_steps(sample_every_s, self.dataset.rate_hz)
        self.all_frames = np.concatenate([np.arange(it.start, it.rows.stop, stride) for it in self.spans])

    @functools.cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for span in self.spans:
            dataset, episode = span.dataset, span.episode
            videos = [episode.videos.get(key) for key in dataset.cameras.values()]
            sizes = [
                (video[0].stat().st_size, video[1]) if video else episode.table.stat().st_size
                for video in videos
            ]
            digest.update(repr((dataset.rate_hz, dataset.joint_names, episode.instruction, sizes)).encode())
            digest.update(self.joints[span.rows].tobytes())
            if dataset.action_names:
                digest.update(dataset.actions(episode).tobytes())
        return digest.hexdigest()[:16]

    @functools.cached_property
    def actions(self) -> np.ndarray:
        for dataset in self.datasets:
            _check_actions(dataset)
        return self._gathered(lambda dataset, episode: (dataset.actions(episode), dataset.action_names))

    @property
    def instructions(self) -> list[str]:
        return sorted({span.episode.instruction for span in self.spans})

    def span_of(self, frames: np.ndarray) -> np.ndarray:
        """Each frame's place in `spans`."""
        return np.searchsorted(self._bounds, frames, "right") - 1

    def _gathered(self, read: Callable[[Dataset, Episode], tuple[np.ndarray, Sequence[str]]]) -> np.ndarray:
        names = self.dataset.joint_names
        return np.concatenate([by_name(*read(span.dataset, span.episode), names) for span in self.spans])


class Samples(Recordings):
    """`frames` lists those to train on, and `held_out_frames` those of the episodes that are kept back."""

    def __init__(
        self, datasets: Sequence[Dataset], chunk_s: float, sample_every_s: float, held_out_share: float = 0.0
    ) -> None:
        for dataset in datasets:
            _check_actions(dataset)
        super().__init__(datasets, sample_every_s, held_out_share)
        self.chunk_rows = max(2, to_steps(chunk_s, self.dataset.rate_hz))
        self._clean_rows = np.concatenate([self._undisturbed_rows(span) for span in self.spans])
        self.all_frames = self.all_frames[self._clean_rows[self.all_frames] > 0]
        kept_back = np.array([span.held_out for span in self.spans])[self.span_of(self.all_frames)]
        self.frames, self.held_out_frames = self.all_frames[~kept_back], self.all_frames[kept_back]
        if not len(self.frames):
            raise FileError(self.dataset.root, "has no frames to learn from")
        some = self.spread()
        self.normalisation = Normalisation.fit(self.dataset.joint_names, self.joints[some], self.chunks(some))
        self.nearly_constant = nearly_constant(self.dataset.joint_names, self.joints[some])

    def announce(self) -> None:
        """Say what a user should know before training starts."""
        kept_back = sum(span.held_out for span in self.spans)
        _log.info("episodes: %d to train on, %d held out", len(self.spans) - kept_back, kept_back)
        if self.nearly_constant:
            names = ", ".join(self.nearly_constant)
            _log.warning(
                "these joints barely move, so their scale is floored; start them where they were: %s", names
            )

    def spread(self, count: int = _STATISTICS_SAMPLES) -> np.ndarray:
        """About `count` of `frames`, evenly spaced, to take statistics of."""
        return self.frames[:: max(1, len(self.frames) // count)]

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
        return self.actions[np.minimum(frames[:, None] + np.arange(self.chunk_rows), last[:, None])]

    def _undisturbed_rows(self, span: Span) -> np.ndarray:
        """A chunk is worth imitating only up to the next deliberate disturbance."""
        frames = np.arange(span.episode.length)
        disturbed = np.where(span.dataset.perturbed(span.episode), frames, len(frames) + self.chunk_rows)
        return np.minimum.accumulate(disturbed[::-1])[::-1] - frames


def _held_out(dataset: Dataset, share: float) -> set[int]:
    """Whole episodes, as its neighbours would give a frame away. They are spread over the instructions."""
    by_instruction = sorted(dataset.episodes, key=lambda episode: episode.instruction)
    count = int(share * len(by_instruction) + 1e-9)
    places = ((2 * place + 1) * len(by_instruction) // (2 * count) for place in range(count))
    return {by_instruction[place].index for place in places}


def _check_actions(dataset: Dataset) -> None:
    if sorted(dataset.action_names) != sorted(dataset.joint_names):
        cause = (
            f"actions must be position targets for the observed joints ({', '.join(dataset.joint_names)}), "
            f"but they are ({', '.join(dataset.action_names)})"
        )
        raise FileError(dataset.root / INFO, cause)


def _check_addable(dataset: Dataset, earlier: Sequence[Dataset]) -> None:
    if not dataset.cameras:
        raise FileError(dataset.root / INFO, "lists no camera, and the policy needs at least one")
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
