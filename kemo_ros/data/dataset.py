"""Reads LeRobot v2.0, v2.1 and v3.0 datasets, without LeRobot."""

import functools
import json
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kemo_ros.data.hub import locate
from kemo_ros.data.layout import ACTION, IMAGE_PREFIX, INFO, PERTURBED, STATE, TASKS, VERSIONS
from kemo_ros.data.listing import Episode as Episode
from kemo_ros.data.listing import Faults, Listing
from kemo_ros.data.parsing import filled_lines, open_table, reading
from kemo_ros.errors import FileError, KemoError
from kemo_ros.files import inside

_MAX_INFO_BYTES = 2**24
_MAX_VALUES = 4096  # in a frame's state or action
_log = logging.getLogger(__name__)


class NotADatasetError(FileError):
    """No LeRobot dataset of a version that we read, as opposed to a damaged one."""


class Dataset:
    """Frames are found by index and taken as evenly spaced at `rate_hz`; timestamps are not read.

    `root` is a folder or a hub name. Given `faults`, errors in the list of episodes are put there, each with
    its episode if known, and the sound episodes are kept.
    """

    def __init__(self, root: Path, faults: Faults | None = None) -> None:
        self.root = root = locate(root)
        if not (root / INFO).is_file():
            if (root / "meta_data" / "info.json").is_file():
                raise NotADatasetError(root, f"is LeRobot v1; we read {', '.join(VERSIONS)}")
            raise NotADatasetError(
                root, f"is not a LeRobot dataset: it has no {INFO}" if root.exists() else "does not exist"
            )
        with reading(root / INFO):
            if inside(root, INFO).stat().st_size > _MAX_INFO_BYTES:
                raise FileError(root / INFO, f"is larger than {_MAX_INFO_BYTES // 2**20} MiB")
            self.info = json.loads((root / INFO).read_bytes())
            version, features = self.info["codebase_version"], self.info["features"]
            if version not in VERSIONS:
                raise NotADatasetError(root / INFO, f"is LeRobot {version}; we read {', '.join(VERSIONS)}")
            self.rate_hz = float(self.info["fps"])
            if not 0 < self.rate_hz <= 1000:
                raise FileError(root / INFO, f"fps must be above 0 and at most 1000, not {self.rate_hz}")
            self.robot_type = str(self.info.get("robot_type") or "unknown")
            self.joint_names = value_names(features[STATE])
            units = features[STATE].get("units")  # ours: LeRobot has no field for them
            self.joint_units = tuple(map(str, units)) if units else None
            self.action_names = value_names(features[ACTION]) if ACTION in features else ()
            keys = [key for key, feature in features.items() if feature["dtype"] in ("video", "image")]
            self._video_keys = [key for key in keys if features[key]["dtype"] == "video"]
            self.identities = {
                key.removeprefix(IMAGE_PREFIX): str(features[key]["identity"])
                for key in keys
                if "identity" in features[key]  # ours, like the units
            }
            listing = Listing(root, self.info, self._video_keys, faults)
            self.episodes, self.entries = listing.episodes, listing.entries
            self._colour_keys = [key for key in keys if not is_depth(features[key])]
        if not self.episodes:
            raise faults[0][1] if faults else FileError(root, "holds no episodes")

    @functools.cached_property
    def cameras(self) -> dict[str, str]:
        """Feature keys by camera name. A camera that was declared but never filmed is left out."""
        cameras = {}
        for key in self._colour_keys:
            paths = (
                {episode.videos[key][0] for episode in self.episodes} if key in self._video_keys else set()
            )
            missing = sorted(path for path in paths if not path.is_file())
            if paths and len(missing) == len(paths):
                _log.warning("%s: camera '%s' has no video files and is left out", self.root, key)
            elif missing:
                raise FileError(missing[0], "is missing")
            else:
                cameras[key.removeprefix(IMAGE_PREFIX)] = key
        return cameras

    @functools.cached_property
    def tasks(self) -> dict[int, str]:
        """Text by `task_index`."""
        v3 = self.info["codebase_version"] == "v3.0"
        with reading(path := inside(self.root, TASKS if v3 else "meta/tasks.jsonl")):
            if v3:
                with open_table(path) as file:
                    rows = file.read().to_pylist()
            else:
                rows = list(map(json.loads, filled_lines(path)))
            # pandas gives an index without a name this one.
            texts = [row["task" if "task" in row else "__index_level_0__"] for row in rows]
            return {int(row["task_index"]): str(text or "") for row, text in zip(rows, texts, strict=True)}

    def episode(self, index: int) -> Episode:
        for episode in self.episodes:
            if episode.index == index:
                return episode
        first, last = self.episodes[0].index, self.episodes[-1].index
        raise KemoError(f"{self.root} has no episode {index}; it holds {first} to {last}")

    def joints(self, episode: Episode) -> np.ndarray:
        return self._vectors(episode, STATE, self.joint_names)

    def actions(self, episode: Episode) -> np.ndarray:
        return self._vectors(episode, ACTION, self.action_names)

    def perturbed(self, episode: Episode) -> np.ndarray:
        if PERTURBED not in self.info["features"]:
            return np.zeros(episode.length, bool)
        return self._vectors(episode, PERTURBED, (PERTURBED,))[:, 0] > 0

    def painter(self, episode: Episode) -> Callable[[int], list[np.ndarray]] | None:
        """What gives every camera's image of a frame, in a dataset that stores none."""
        return None

    def column(self, episode: Episode, name: str) -> pa.Array:
        """An episode's rows of one column."""
        with reading(episode.table):
            column, owners = _read_column(episode.table, episode.table.stat().st_mtime_ns, name)
            first, last = np.searchsorted(owners, [episode.index, episode.index + 1])
        if last - first != episode.length:
            cause = (
                f"holds {last - first} rows of episode {episode.index}, which should have {episode.length}"
            )
            raise FileError(episode.table, cause)
        return column.slice(first, episode.length).combine_chunks()

    def _vectors(self, episode: Episode, name: str, names: Sequence[str]) -> np.ndarray:
        column = self.column(episode, name)
        with reading(episode.table):
            nested = pa.types.is_nested(column.type)
            values = (
                (column.flatten() if nested else column).to_numpy(zero_copy_only=False).astype(np.float64)
            )
            widths = pc.list_value_length(column).to_numpy(zero_copy_only=False) if nested else 1
        if np.any(widths != len(names)):
            raise FileError(episode.table, f"'{name}' does not hold {len(names)} values in every row")
        values = values.reshape(episode.length, len(names))
        for frame, joint in np.argwhere(~np.isfinite(values))[:1]:
            cause = f"'{name}' of {names[joint]} is not finite in episode {episode.index}, frame {frame}"
            raise FileError(episode.table, cause)
        return values


def value_names(feature: dict[str, Any]) -> tuple[str, ...]:
    """Names come as a list, nested under a key such as `motors`, as a map to indices, or not at all."""
    count, names = int(np.prod(feature["shape"])), feature.get("names") or []
    if count > _MAX_VALUES:
        raise ValueError(f"a frame has {count} values, and at most {_MAX_VALUES} are read")
    if isinstance(names, dict):
        grouped = all(isinstance(value, list) for value in names.values())
        names = list(names.values()) if grouped else sorted(names, key=names.__getitem__)
    flat = [str(name) for item in names for name in (item if isinstance(item, list) else [item])]
    return tuple(flat if len(flat) == count else (f"joint_{index}" for index in range(count)))


def is_depth(feature: dict[str, Any]) -> bool:
    info = feature.get("info") or feature.get("video_info") or {}
    return bool(info.get("video.is_depth_map") or info.get("is_depth_map"))


# A v3.0 table holds many episodes; reading it again for each would make a pass quadratic.
@functools.lru_cache(maxsize=8)
def _read_column(path: Path, _modified_ns: int, name: str) -> tuple[pa.ChunkedArray, np.ndarray]:
    """A column and each row's episode, sorted by episode."""
    with open_table(path) as file:
        for wanted in (name, "episode_index"):
            if wanted not in file.schema_arrow.names:
                raise KeyError(wanted)
        table = file.read([name, "episode_index"], use_threads=False).sort_by("episode_index")
    return table[name], table["episode_index"].to_numpy()
