"""Keyframes as a plain file, kept outside the dataset, that a user can correct and training reuses."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from kemo_ros.data.dataset import Dataset, Episode
from kemo_ros.errors import FileError
from kemo_ros.events.settings import DetectorSettings
from kemo_ros.files import staged
from kemo_ros.labelling.episodes import EpisodeLabels
from kemo_ros.settings import Settings

Corrections = dict[int, list[int]]  # keyframes by episode index

_Index = Annotated[int, Field(strict=True, ge=0)]
_HEADER = """\
# Keyframes by episode, as frame indices from 0. Add, move or remove them, then pass this file as --labels.
# An episode left out keeps the detector's keyframes. Each checksum ties a line to its recording.
format_version: 1
"""


class _Entry(Settings):
    checksum: int
    keyframes: tuple[_Index, ...]


class _LabelsFile(Settings):
    format_version: Literal[1]
    detector: Literal["auto", "paper"]
    episodes: dict[_Index, _Entry]


def write_labels(path: Path, dataset: Dataset, detector_name: str, labelled: Sequence[EpisodeLabels]) -> None:
    lines = [
        f"  {labels.episode.index}: {{checksum: {_checksum(dataset, labels.episode)}, "
        f"keyframes: {[event.step for event in labels.keyframes]}}}\n"
        for labels in labelled
    ]
    with staged(path) as draft:
        draft.write_text(f"{_HEADER}detector: {detector_name}\nepisodes:\n{''.join(lines)}")


def read_labels(path: Path, dataset: Dataset, detector: str | DetectorSettings) -> Corrections:
    """Refuses labels that were made for other recordings or by another detector."""
    file, name = _LabelsFile.read(path), detector if isinstance(detector, str) else detector.name
    if file.detector != name:
        raise FileError(
            path, f"holds the keyframes of the detector '{file.detector}', but '{name}' is in use"
        )
    episodes = {episode.index: episode for episode in dataset.episodes}
    for index, entry in file.episodes.items():
        if index not in episodes:
            raise FileError(path, f"lists episode {index}, which {dataset.root} does not have")
        if entry.checksum != _checksum(dataset, episodes[index]):
            raise FileError(
                path, f"episode {index} was labelled on another recording than the one in {dataset.root}"
            )
        if (last := max(entry.keyframes, default=-1)) >= episodes[index].length:
            raise FileError(
                path, f"episode {index} has no frame {last}; its last is {episodes[index].length - 1}"
            )
    return {index: sorted(set(entry.keyframes)) for index, entry in sorted(file.episodes.items())}


def _checksum(dataset: Dataset, episode: Episode) -> int:
    # In float32, so that it survives conversion between formats.
    return zlib.crc32(dataset.joints(episode).astype(np.float32).tobytes())
