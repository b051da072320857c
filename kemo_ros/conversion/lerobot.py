"""A LeRobot dataset as a source. Whatever is not carried over is named."""

import functools
import json
import uuid
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kemo_ros.conversion.alignment import Videos, stray_s
from kemo_ros.conversion.packets import VideoIndex, copy_frames
from kemo_ros.conversion.source import SOURCE_TIME, TASK, Description, Job, Piece, Source
from kemo_ros.conversion.tables import episode_rows, is_vector, not_finite, vectors
from kemo_ros.data.dataset import Dataset, Episode, is_depth
from kemo_ros.data.footage import Clip, ClipWriter, colours, some_pixels
from kemo_ros.data.frames import TableImages
from kemo_ros.data.layout import ACTION, INFO, STATE, progress_path
from kemo_ros.data.metadata import arrow_column
from kemo_ros.data.parsing import reading
from kemo_ros.data.video import VideoReader
from kemo_ros.errors import FileError, KemoError
from kemo_ros.files import inside

_NUMBERING = {"timestamp": "float32"} | dict.fromkeys(
    ("frame_index", "episode_index", "index", TASK), "int64"
)
_MODALITY = "meta/modality.json"
_CARRIED = ("LICENSE*", "NOTICE*", _MODALITY, "meta/subtasks.parquet")
_REWRITTEN = ("info.json", "stats.json", "tasks.", "episodes.jsonl", "episodes_stats.", "kemo_statistics-")
_LISTED = ("episode_index", "tasks", "length", "dataset_", "data/", "videos/", "meta/")
_COLOUR_EVERY_FRAMES = 200


def lerobot_source(root: Path, excluded: Collection[int]) -> Source | None:
    """None if every episode is left out."""
    faults: list[tuple[int | None, FileError]] = []
    dataset = Dataset(root, faults)
    for index, fault in faults:
        if index not in excluded:
            raise fault
    for index in sorted(set(excluded) - {index for index, _ in faults}):
        dataset.episode(index)
    episodes = [episode for episode in dataset.episodes if episode.index not in excluded]
    with reading(dataset.root / INFO):
        return _Survey(dataset, episodes).source() if episodes else None


class _Survey:
    """Reads every table and counts every video's frames, so that a bad episode is refused before writing."""

    def __init__(self, dataset: Dataset, episodes: list[Episode]) -> None:
        self._dataset, self._episodes, self._videos = dataset, episodes, Videos(dataset)
        self._columns = dict(dataset.info["features"])
        self._notes: list[str] = []
        self._task_keys = [TASK]
        self._indexes: dict[str, VideoIndex] = {}
        self._encoded: set[str] = set()
        if (path := inside(dataset.root, _MODALITY)).is_file():
            # In GR00T's datasets these columns are task indices too.
            with reading(path):
                keys = [f"annotation.{name}" for name in json.loads(path.read_bytes()).get("annotation", ())]
            self._task_keys += [key for key in keys if self._columns.get(key, {}).get("dtype") == "int64"]

    def source(self) -> Source:
        dataset, columns, jobs = self._dataset, self._columns, []
        for key in self._videos.never_filmed:
            self._notes.append(f"the camera '{key}' has no video files and is left out")
            del columns[key]
        tasks = dataset.tasks
        for episode in self._episodes:
            name = f"episode {episode.index} of {dataset.root}"
            try:
                used = self._survey_table(episode, tasks)
                self._survey_videos(episode)
            except KemoError as error:
                raise KemoError(
                    f"episode {episode.index} cannot be converted; --exclude it: {error}"
                ) from error
            jobs.append(Job(name, functools.partial(_piece, episode, used, self._task_keys)))
        columns |= {key: self._video_feature(columns[key], index) for key, index in self._indexes.items()}
        columns |= {key: {"dtype": dtype, "shape": [1], "names": None} for key, dtype in _NUMBERING.items()}
        files = {
            path.relative_to(dataset.root).as_posix(): inside(dataset.root, path.relative_to(dataset.root))
            for pattern in _CARRIED
            for path in dataset.root.glob(pattern)
            if path.is_file()
        }
        notes = list(dict.fromkeys([*self._notes, *self._losses(files)]))
        description = Description(dataset.robot_type, dataset.rate_hz, columns, frozenset(self._encoded))
        resumable = (dataset.root / progress_path(len(dataset.episodes))).exists()
        return Source(dataset.root, description, jobs, notes, files, resumable, copies=True)

    def _survey_table(self, episode: Episode, tasks: dict[int, str]) -> dict[int, str]:
        """Returns the tasks that the episode uses."""
        table, used = episode_rows(episode), {}
        for key in sorted(set(table.column_names) - self._columns.keys() - _NUMBERING.keys()):
            self._notes.append(f"the column '{key}' is not declared in {INFO} and is left out")
        for key in self._dataset.info["features"].keys() - set(table.column_names) - _NUMBERING.keys():
            if key not in episode.videos:
                raise FileError(episode.table, f"has no column '{key}'")
        for key in self._columns.keys() & {STATE, ACTION}:
            if fault := not_finite(vectors(episode, table, key, self._columns[key]), key, self._columns[key]):
                raise FileError(episode.table, fault)
        for key in self._task_keys:
            for task in np.unique(vectors(episode, table, key, {"shape": [1]})).tolist():
                if task not in tasks:
                    raise FileError(episode.table, f"'{key}' is {task}, which the list of tasks lacks")
                used[task] = tasks[task]
        if "frame_index" in table.column_names:
            frames = vectors(episode, table, "frame_index", {"shape": [1]})[:, 0]
            if np.any(np.diff(frames) <= 0):
                raise FileError(episode.table, "its rows are not in the order of 'frame_index'")
        if "timestamp" in table.column_names and stray_s(_times_s(episode, table), self._dataset.rate_hz):
            self._columns[SOURCE_TIME] = {"dtype": "float64", "shape": [1], "names": None}
            self._notes.append(f"timestamps are now index / fps; the originals are in '{SOURCE_TIME}'")
        return used

    def _survey_videos(self, episode: Episode) -> None:
        for key in self._videos.keys:
            index, (path, start_s) = self._videos.index(episode, key), episode.videos[key]
            first = self._indexes.setdefault(key, index)
            if index.size_px != first.size_px:
                sizes = ["{}x{}".format(*it.size_px) for it in (index, first)]
                raise FileError(path, f"is {sizes[0]}, but earlier episodes are {sizes[1]}")
            same_codec = (index.codec, index.pixel_format) == (first.codec, first.pixel_format)
            if not same_codec or not index.can_copy(start_s, episode.length):
                self._encoded.add(key)

    def _video_feature(self, feature: dict[str, Any], index: VideoIndex) -> dict[str, Any]:
        """As the files really are."""
        width_px, height_px = index.size_px
        facts = {"height": height_px, "width": width_px, "codec": index.codec, "pix_fmt": index.pixel_format}
        info = (feature.get("video_info") or {}) | (feature.get("info") or {}) | {"has_audio": False}
        info |= {f"video.{name}": it for name, it in facts.items()} | {"video.fps": self._dataset.rate_hz}
        if (feature.get("info") or {}).get("has_audio"):
            self._notes.append("the videos' sound is left out")
        feature = {name: it for name, it in feature.items() if name != "video_info"} | {"info": info}
        if not is_depth(feature) and list(feature["shape"]) != (shape := [height_px, width_px, 3]):
            feature |= {"shape": shape, "names": ["height", "width", "channels"]}
        return feature

    def _losses(self, carried: Collection[str]) -> Iterator[str]:
        dataset = self._dataset
        for path in sorted([*dataset.root.glob("*"), *dataset.root.glob("meta/*")]):
            name = path.relative_to(dataset.root).as_posix()
            known = name in ("data", "videos", "meta", "meta/episodes", *carried)
            if not known and not path.name.startswith((".", *_REWRITTEN)):
                yield f"{name} is left out"
        fields = {
            name for entry in dataset.entries.values() for name in entry if not name.startswith(_LISTED)
        }
        if fields:
            yield f"these fields of the list of episodes are left out: {', '.join(sorted(fields))}"
        if len(splits := dataset.info.get("splits") or ()) > 1:
            yield f"the splits {', '.join(splits)} become one"


def _times_s(episode: Episode, table: pa.Table) -> np.ndarray:
    return vectors(episode, table, "timestamp", {"shape": [1]})[:, 0].astype(np.float64)


def _piece(
    episode: Episode, tasks: dict[int, str], task_keys: list[str], result: Description, drafts: Path
) -> Piece:
    table, columns, tints = episode_rows(episode), {}, {}
    for key, feature in result.columns.items():
        if key in task_keys or key in _NUMBERING or key not in table.column_names or key in episode.videos:
            continue
        if is_vector(feature):
            columns[key] = arrow_column(vectors(episode, table, key, feature).astype(feature["dtype"]))
        else:
            columns[key] = table[key].combine_chunks()
        if feature["dtype"] == "image":
            images = TableImages(columns[key], episode.table, key)
            frames = range(0, episode.length, _COLOUR_EVERY_FRAMES)
            tints[key] = colours([some_pixels(images.read(frame)) for frame in frames])
    if SOURCE_TIME in result.columns.keys() - columns.keys() and "timestamp" in table.column_names:
        columns[SOURCE_TIME] = pa.array(_times_s(episode, table))
    texts = {
        key: [tasks[task] for task in vectors(episode, table, key, {"shape": [1]})[:, 0].tolist()]
        for key in task_keys
    }
    return Piece(
        columns, texts, {key: _clip(episode, key, result, drafts) for key in result.video_keys}, tints
    )


def _clip(episode: Episode, key: str, result: Description, drafts: Path) -> Clip:
    feature, length = result.columns[key], episode.length
    with closing(VideoReader(*episode.videos[key])) as video:
        if key not in result.encoded:
            target = drafts / f"{uuid.uuid4()}.mp4"
            copy_frames(*episode.videos[key], length, target, result.rate_hz)
            frames = () if is_depth(feature) else range(0, length, _COLOUR_EVERY_FRAMES)
            return Clip(target, length, colours([some_pixels(video.read(frame)) for frame in frames]))
        height_px, width_px = feature["shape"][:2]
        if is_depth(feature) or height_px % 2 or width_px % 2:
            raise KemoError(f"'{key}' cannot be copied, and depth or an odd size cannot be encoded again")
        with closing(ClipWriter(drafts, result.rate_hz, (width_px, height_px))) as writer:
            for frame in range(length):
                writer.write(video.read(frame))
        return writer.clip()
