"""Keyframes as a plain file, kept outside the dataset, that a user can correct and training reuses."""

import re
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kemo_ros.data.dataset import Dataset, Episode
from kemo_ros.data.parsing import reading
from kemo_ros.errors import FileError
from kemo_ros.events.settings import DetectorSettings
from kemo_ros.files import staged
from kemo_ros.labelling.episodes import EpisodeLabels

Corrections = dict[int, list[int]]  # keyframes by episode index

_HELP = """\
# Keyframes as frame indices from 0. Add, move or remove them, then pass this file as --labels.
# An episode with no line keeps the detector's. The code in brackets ties a line to its recording.
"""
_VERSION = "format_version: 1"
_MAX_BYTES = 2**26
_LINE = re.compile(r"episode ([0-9]{1,9}) \(([0-9a-f]{8})\) ?:(.*)")
_FRAME = re.compile(r"[0-9]{1,9}")


def write_labels(path: Path, dataset: Dataset, detector_name: str, labelled: Sequence[EpisodeLabels]) -> None:
    with staged(path) as draft, draft.open("w") as file:
        print(f"{_HELP}{_VERSION}\ndetector: {detector_name}", file=file)
        for labels in labelled:
            head = f"episode {labels.episode.index} ({_checksum(dataset, labels.episode)}):"
            print(head, *(event.step for event in labels.keyframes), file=file)


def read_labels(path: Path, dataset: Dataset, detector: str | DetectorSettings) -> Corrections:
    """Refuses labels that were made for other recordings or by another detector."""
    lines, name = _lines(path), detector if isinstance(detector, str) else detector.name
    version, made_by = [*(line for _, line in lines[:2]), "", ""][:2]
    if version != _VERSION:
        raise FileError(path, f"is not a labels file that this release reads: it must begin '{_VERSION}'")
    if made_by != f"detector: {name}":
        raise FileError(path, f"says {made_by!r:.40}, but the detector in use is '{name}'")
    episodes = {episode.index: episode for episode in dataset.episodes}
    corrections: Corrections = {}
    for number, line in lines[2:]:
        try:
            index, steps = _parse(line, dataset, episodes)
        except ValueError as error:
            raise FileError(path, f"line {number}: {error}") from error
        if index in corrections:
            raise FileError(path, f"line {number}: episode {index} is given twice")
        corrections[index] = steps
    return dict(sorted(corrections.items()))


def _lines(path: Path) -> list[tuple[int, str]]:
    """Numbered, without comments, blank lines or extra spaces."""
    with reading(path), path.open("rb") as file:
        content = file.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise FileError(path, f"is larger than {_MAX_BYTES // 2**20} MiB")
    utf16 = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    lines = content.decode("utf-16" if utf16 else "utf-8-sig", "replace").splitlines()
    tidied = (" ".join(line.partition("#")[0].split()) for line in lines)
    return [(number, line) for number, line in enumerate(tidied, 1) if line]


def _parse(line: str, dataset: Dataset, episodes: dict[int, Episode]) -> tuple[int, list[int]]:
    if not (parts := _LINE.fullmatch(line)):
        raise ValueError("expected a line like 'episode 0 (1a2b3c4d): 12 57'")
    if not (episode := episodes.get(int(parts[1]))):
        raise ValueError(f"{dataset.root} has no episode {parts[1]}")
    if parts[2] != _checksum(dataset, episode):
        raise ValueError(f"episode {episode.index} was labelled on another recording than {dataset.root}'s")
    words = parts[3].replace(",", " ").split()
    for word in words:
        if not _FRAME.fullmatch(word) or int(word) >= episode.length:
            raise ValueError(f"{word!r:.20} is not a frame index from 0 to {episode.length - 1}")
    return episode.index, sorted(set(map(int, words)))


def _checksum(dataset: Dataset, episode: Episode) -> str:
    # In float32, so that it survives conversion between formats.
    return f"{zlib.crc32(dataset.joints(episode).astype(np.float32).tobytes()):08x}"
