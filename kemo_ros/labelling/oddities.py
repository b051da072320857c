"""What sets an episode apart from the rest, so that a report can show those first."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kemo_ros.data.dataset import Dataset, Episode
from kemo_ros.data.layout import CAPTURE_TIME
from kemo_ros.data.parsing import open_table, reading
from kemo_ros.data.timing import summarise
from kemo_ros.labelling.episodes import EpisodeLabels
from kemo_ros.labelling.signals import detector_signals, signal_names

_MIN_PEERS = 3
_USUAL_SHARE = 0.8  # of episodes
_TIMESTAMP = "timestamp"


@dataclass(frozen=True)
class Oddity:
    severity: float  # 1 is enough to spoil an episode
    text: str


def find_oddities(dataset: Dataset, labelled: Sequence[EpisodeLabels]) -> list[list[Oddity]]:
    """For each episode, worst first."""
    counts_by_task = defaultdict(list)
    for labels in labelled:
        counts_by_task[labels.episode.instruction].append(len(labels.keyframes))
    overall = _usual_counts([len(labels.keyframes) for labels in labelled])
    usual = {
        task: _usual_counts(counts) for task, counts in counts_by_task.items() if len(counts) >= _MIN_PEERS
    }
    moved = np.array([np.ptp(detector_signals(dataset, labels.episode), axis=0) > 0 for labels in labelled])
    usually_moves, names = moved.sum(0) >= _USUAL_SHARE * moved.any(1).sum(), signal_names(dataset)
    found = []
    for labels, its_moved in zip(labelled, moved, strict=True):
        oddities = (
            _frozen(its_moved, usually_moves, names),
            _count(len(labels.keyframes), *usual.get(labels.episode.instruction, overall)),
            _dropped(dataset, labels.episode),
        )
        found.append(sorted(filter(None, oddities), key=lambda oddity: -oddity.severity))
    return found


def _usual_counts(counts: Sequence[int]) -> tuple[float, float]:
    """The median, and how far from it is still usual. Where nearly all agree, one more or fewer is odd."""
    median = float(np.median(counts))
    deviations = np.abs(np.subtract(counts, median))
    if np.mean(deviations == 0) >= _USUAL_SHARE:
        return median, 0.0
    return median, max(1.0, 3 * float(np.median(deviations)))


def _count(count: int, median: float, leeway: float) -> Oddity | None:
    if not count:
        return Oddity(2.0, "no keyframes")
    if abs(count - median) <= leeway:
        return None
    text = f"too {'many' if count > median else 'few'} keyframes: {count}, where {median:g} is usual"
    return Oddity(1 + abs(count - median) / max(count, median), text)


def _frozen(moved: np.ndarray, usually_moves: np.ndarray, names: Sequence[str]) -> Oddity | None:
    if not moved.any():
        return Oddity(4.0, "every joint is frozen")
    frozen = [names[joint] for joint in np.flatnonzero(usually_moves & ~moved).tolist()]
    return Oddity(3.0, f"frozen here, but moving in most episodes: {', '.join(frozen)}") if frozen else None


def _dropped(dataset: Dataset, episode: Episode) -> Oddity | None:
    with reading(episode.table):
        with open_table(episode.table) as table:
            columns = table.schema_arrow.names
        if CAPTURE_TIME in columns:
            stamps_ns = np.reshape(dataset.column(episode, CAPTURE_TIME).to_pylist(), (episode.length, -1))
            cameras = [str(camera) for camera in range(stamps_ns.shape[1] - 1)]
            frames = summarise(episode.index, stamps_ns, cameras, dataset.rate_hz).dropped_frames
        elif _TIMESTAMP in columns:
            times_s = np.ravel(dataset.column(episode, _TIMESTAMP).to_pylist()).astype(float)
            extra_periods = np.diff(times_s[np.isfinite(times_s)]) * dataset.rate_hz - 1
            # A late stamp that the next one makes up for is jitter.
            frames = max(0, min(int(np.round(extra_periods).clip(0).sum()), round(extra_periods.sum())))
        else:
            return None
    return Oddity(min(1.0, frames / episode.length), f"dropped frames: {frames}") if frames else None
