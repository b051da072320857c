"""What every kind of source offers to a conversion."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from kemo_ros.data.dataset import value_names
from kemo_ros.data.footage import Clip
from kemo_ros.data.layout import STATE
from kemo_ros.data.statistics import Distribution
from kemo_ros.errors import KemoError

# Ours: a source's timestamps, where they were not index / fps.
SOURCE_TIME = "source_timestamp"
TASK = "task_index"


@dataclass(frozen=True)
class Description:
    """Wider than a `Schema`: it holds whatever columns another tool wrote."""

    robot_type: str
    rate_hz: float
    columns: dict[str, dict[str, Any]]  # the `features` of info.json
    encoded: frozenset[str] = frozenset()  # the videos that cannot be copied

    def features(self) -> dict[str, dict[str, Any]]:
        return self.columns

    def keys(self, dtype: str) -> list[str]:
        return [key for key, feature in self.columns.items() if feature["dtype"] == dtype]

    @property
    def video_keys(self) -> list[str]:
        return self.keys("video")

    def require_like(self, first: "Description", name: object, first_name: object) -> None:
        ours, theirs = dict(self._facts()), dict(first._facts())
        differences = [
            f"{fact}: {value}, not {theirs[fact]}"
            for fact, value in ours.items()
            if theirs.get(fact, value) != value
        ]
        for verb, one, other in (("adds", self, first), ("lacks", first, self)):
            if keys := one.columns.keys() - other.columns.keys() - {SOURCE_TIME}:
                differences.append(f"it {verb} {', '.join(sorted(keys))}")
        if differences:
            raise KemoError(f"{name} does not match {first_name}; {'; '.join(differences)}")

    def _facts(self) -> Iterator[tuple[str, object]]:
        yield "robot", self.robot_type
        yield "fps", f"{self.rate_hz:.10g}"
        yield "joint units", ", ".join(self.columns[STATE].get("units") or ["unknown"])
        for key, feature in self.columns.items():
            yield f"type of '{key}'", f"{feature['dtype']} {list(feature['shape'])}"
            if feature["dtype"] in ("video", "image"):
                yield f"device of '{key}'", feature.get("identity", "unknown")
            elif len(feature["shape"]) == 1:
                yield f"names of '{key}'", ", ".join(value_names(feature))


@dataclass(frozen=True)
class Piece:
    """One episode, ready for its place in the result."""

    columns: dict[str, pa.Array]  # without the numbering and the tasks
    tasks: dict[str, list[str]]  # for each column of task indices, each frame's text
    clips: dict[str, Clip]
    colours: dict[str, list[Distribution]] = field(default_factory=dict)  # of images inside the table
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Job:
    name: str
    # Given the result's description and a folder for videos. It is sent to another process, so it is small.
    make: Callable[[Description, Path], Piece]


@dataclass(frozen=True)
class Source:
    path: Path
    description: Description
    jobs: list[Job]
    notes: list[str] = field(default_factory=list)
    files: dict[str, Path] = field(default_factory=dict)  # to carry over, by their path in the result
    resumable: bool = False  # whether our recorder could append to it
    copies: bool = False  # whether it has videos of its own


@dataclass(frozen=True)
class Hints:
    """What bags and HDF5 files do not say for themselves."""

    instruction: str | None = None
    rate_hz: float | None = None
    joints: Sequence[str] = ()
    actions: Sequence[str] = ()
    cameras: Sequence[tuple[str, str]] = ()  # name and topic


def merged(sources: Sequence[Source]) -> Description:
    """A camera keeps one codec throughout, as LeRobot's editing tools join its files."""
    first = sources[0].description
    columns, encoded = dict(first.columns), set(first.encoded)
    for source in sources[1:]:
        other = source.description
        other.require_like(first, source.path, sources[0].path)
        columns = columns | other.columns | columns
        encoded |= other.encoded | {
            key for key in first.video_keys if _codec(first, key) != _codec(other, key)
        }
    for key in encoded:
        ours = {"video.codec": "h264", "video.pix_fmt": "yuv420p"}
        columns[key] = columns[key] | {"info": columns[key]["info"] | ours}
    return replace(first, columns=columns, encoded=frozenset(encoded))


def _codec(description: Description, key: str) -> tuple[str, str]:
    info = description.columns[key]["info"]
    return info["video.codec"], info["video.pix_fmt"]
