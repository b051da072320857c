"""Lays episodes out as LeRobot v3.0 or v2.1, in a folder that nobody sees until it is finished."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kemo_ros.conversion.source import SOURCE_TIME, Description, Piece
from kemo_ros.conversion.tables import is_vector, values_of
from kemo_ros.data import layout, metadata
from kemo_ros.data.progress import Progress
from kemo_ros.data.statistics import Distribution, Distributions, lerobot_stats

_V2_DATA = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
_V2_VIDEO = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"


def measure(columns: dict[str, pa.Array], description: Description) -> Distributions:
    """Of the finite values in each column of numbers."""
    return {
        key: [Distribution.of(it if len(it := own[np.isfinite(own)]) else np.zeros(1)) for own in rows.T]
        for key, column in columns.items()
        if is_vector(description.columns[key])
        for rows in [values_of(column)]
    }


class Export:
    def __init__(self, root: Path, description: Description, version: str) -> None:
        self._root, self._description, self._v3 = root, description, version == "v3.0"
        self._image_keys = description.video_keys + description.keys("image")
        self._tasks: dict[str, int] = {}
        self._totals: Distributions = {}
        self.episodes = self.frames = 0

    def add(self, piece: Piece, measured: Distributions) -> None:
        description, index = self._description, self.episodes
        length = len(piece.columns[layout.STATE])
        tasks = list(dict.fromkeys(text for texts in piece.tasks.values() for text in texts))
        for text in tasks:
            self._tasks.setdefault(text, len(self._tasks))
        numbers = metadata.numbering(index, self.frames, length, description.rate_hz)
        numbers |= {key: np.array([self._tasks[it] for it in texts]) for key, texts in piece.tasks.items()}
        if SOURCE_TIME in description.columns.keys() - piece.columns.keys():
            numbers[SOURCE_TIME] = np.arange(length) / description.rate_hz
        added = {key: pa.array(values) for key, values in numbers.items()}
        measured = measured | measure(added, description) | piece.colours
        measured |= {key: clip.colours for key, clip in piece.clips.items() if clip.colours}
        stats = lerobot_stats(measured, length, self._image_keys)
        place = metadata.place(index) | {
            "episode_chunk": index // layout.FILES_PER_CHUNK,
            "episode_index": index,
        }
        data, video = (layout.DATA_PATH, layout.VIDEO_PATH) if self._v3 else (_V2_DATA, _V2_VIDEO)
        pq.write_table(self._table(piece.columns | added), self._path(data.format(**place)))
        for key, clip in piece.clips.items():
            clip.path.rename(self._path(video.format(video_key=key, **place)))
        if self._v3:
            rows = range(self.frames, self.frames + length)
            entry = metadata.episode_parquet(description, index, tasks, rows, stats)
            self._path(layout.EPISODES_PATH.format(**place)).write_bytes(entry)
        else:
            self._append("meta/episodes.jsonl", {"episode_index": index, "tasks": tasks, "length": length})
            self._append("meta/episodes_stats.jsonl", {"episode_index": index, "stats": stats})
        for key, before in self._totals.items():
            measured[key] = [old + new for old, new in zip(before, measured[key], strict=True)]
        self._totals, self.episodes, self.frames = measured, index + 1, self.frames + length

    def finish(self, resumable: bool) -> None:
        """If `resumable`, our recorder can append to a v3.0 result."""
        description, tasks = self._description, list(self._tasks)
        info = json.loads(metadata.info_json(description, self.episodes, self.frames, len(tasks)))
        if self._v3:
            self._path(layout.TASKS).write_bytes(metadata.tasks_parquet(tasks))
            if resumable:
                progress = Progress(self.episodes, self.frames, tasks, self._totals)
                self._path(layout.progress_path(self.episodes)).write_bytes(progress.to_npz())
        else:
            for index, task in enumerate(tasks):
                self._append("meta/tasks.jsonl", {"task_index": index, "task": task})
            info = {name: value for name, value in info.items() if not name.endswith("size_in_mb")} | {
                "codebase_version": "v2.1",
                "total_videos": self.episodes * len(description.video_keys),
                "total_chunks": -(-self.episodes // layout.FILES_PER_CHUNK),
                "data_path": _V2_DATA,
                "video_path": _V2_VIDEO,
            }
        stats = lerobot_stats(self._totals, self.frames, self._image_keys)
        self._path(layout.STATS).write_text(json.dumps(stats))
        self._path(layout.INFO).write_text(json.dumps(info, indent=2))

    def _table(self, columns: dict[str, pa.Array]) -> pa.Table:
        table = pa.table({key: columns[key] for key in self._description.columns if key in columns})
        # The v2.1 loader learns from the file itself which columns are images.
        images = {key: {"_type": "Image"} for key in self._description.keys("image")}
        hint = {"huggingface": json.dumps({"info": {"features": images}})}
        return table.replace_schema_metadata(hint) if images else table

    def _append(self, name: str, row: dict[str, Any]) -> None:
        with self._path(name).open("a") as file:
            print(json.dumps(row), file=file)

    def _path(self, name: str) -> Path:
        path = self._root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path
