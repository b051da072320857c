"""Writes a LeRobot v3.0 dataset, with one table and one video per camera for each episode."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kemo_ros.data.layout import ACTION, DATA_PATH, FILES_PER_CHUNK, IMAGE_PREFIX, INFO, STATE, VIDEO_PATH
from kemo_ros.data.video import VideoWriter
from kemo_ros.robot import Robot

_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
# LeRobot reads the task text from the pandas index of tasks.parquet.
_TASKS_METADATA = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": dtype, "metadata": None}
        for name, kind, dtype in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ],
}


def _place(episode: int) -> dict[str, int]:
    return {"chunk_index": episode // FILES_PER_CHUNK, "file_index": episode % FILES_PER_CHUNK}


class EpisodeVideos:
    """One episode's videos. Episodes may be filmed in separate processes."""

    def __init__(self, root: Path, robot: Robot, episode: int) -> None:
        self._writers = [
            VideoWriter(
                root / VIDEO_PATH.format(video_key=IMAGE_PREFIX + camera.name, **_place(episode)),
                robot.step_rate_hz,
                camera.width_px,
                camera.height_px,
            )
            for camera in robot.cameras
        ]
        self._frames = 0
        self._pixels: list[list[np.ndarray]] = [[] for _ in robot.cameras]

    def write(self, images: Sequence[np.ndarray]) -> None:
        for writer, pixels, image in zip(self._writers, self._pixels, images, strict=True):
            writer.write(image)
            if self._frames % 100 == 0:
                pixels.append(image[4::16, 4::16].reshape(-1, 3).copy())
        self._frames += 1

    def close(self) -> list[np.ndarray]:
        """Finish the files, and return a sample of each camera's pixels for the statistics."""
        for writer in self._writers:
            writer.close()
        return [np.concatenate(pixels) for pixels in self._pixels]


class DatasetWriter:
    """Takes episodes in order, each after its videos. The dataset exists once `finish` returns."""

    def __init__(self, root: Path, robot: Robot, instruction: str) -> None:
        self._root, self._robot, self._instruction = root, robot, instruction
        self._video_keys = [IMAGE_PREFIX + name for name in robot.camera_names]
        self._episodes: list[dict[str, Any]] = []
        self._values: dict[str, list[np.ndarray]] = {}
        self.frames = 0

    def add(self, columns: Mapping[str, np.ndarray], pixels: Sequence[np.ndarray]) -> None:
        """`columns` holds the state, the action and any extras, each with one row per frame."""
        episode, length, fps = len(self._episodes), len(columns[STATE]), self._robot.step_rate_hz
        frames = np.arange(length)
        columns = {
            **columns,
            "timestamp": (frames / fps).astype(np.float32),
            "frame_index": frames,
            "episode_index": np.full(length, episode),
            "index": self.frames + frames,
            "task_index": np.zeros(length, np.int64),
        }
        table = pa.table({name: _arrow(values) for name, values in columns.items()})
        self._write_table(DATA_PATH.format(**_place(episode)), table)
        row = {"episode_index": episode, "tasks": [self._instruction], "length": length}
        row |= {"dataset_from_index": self.frames, "dataset_to_index": self.frames + length}
        row |= {f"data/{name}": value for name, value in _place(episode).items()}
        row |= {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0}
        for key in self._video_keys:
            video = {**_place(episode), "from_timestamp": 0.0, "to_timestamp": length / fps}
            row |= {f"videos/{key}/{name}": value for name, value in video.items()}
        values = {**columns, **dict(zip(self._video_keys, pixels, strict=True))}
        for name, value in values.items():
            self._values.setdefault(name, []).append(value)
            row |= {f"stats/{name}/{stat}": figure for stat, figure in self._stats(name, value).items()}
        self._episodes.append(row)
        self.frames += length

    def finish(self) -> None:
        self._write_table("meta/episodes/chunk-000/file-000.parquet", pa.Table.from_pylist(self._episodes))
        tasks = pa.table({"task_index": [0], "task": [self._instruction]})
        self._write_table(
            "meta/tasks.parquet", tasks.replace_schema_metadata({"pandas": json.dumps(_TASKS_METADATA)})
        )
        stats = {name: self._stats(name, np.concatenate(parts)) for name, parts in self._values.items()}
        (self._root / "meta" / "stats.json").write_text(json.dumps(stats, indent=2))
        info = {
            "codebase_version": "v3.0",
            "robot_type": self._robot.name,
            "total_episodes": len(self._episodes),
            "total_frames": self.frames,
            "total_tasks": 1,
            "chunks_size": FILES_PER_CHUNK,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "fps": self._robot.step_rate_hz,
            "splits": {"train": f"0:{len(self._episodes)}"},
            "data_path": DATA_PATH,
            "video_path": VIDEO_PATH,
            "features": self._features(),
        }
        (self._root / INFO).write_text(json.dumps(info, indent=2))

    def _features(self) -> dict[str, Any]:
        features: dict[str, Any] = {}
        for name, (first, *_) in self._values.items():
            names = self._robot.joint_names if name in (STATE, ACTION) else None
            features[name] = {"dtype": first.dtype.name, "shape": first.shape[1:] or [1], "names": names}
        features[STATE]["units"] = [joint.unit for joint in self._robot.joints]
        for key, camera in zip(self._video_keys, self._robot.cameras, strict=True):
            video = {"height": camera.height_px, "width": camera.width_px, "channels": 3, "codec": "h264"}
            video |= {"pix_fmt": "yuv420p", "is_depth_map": False, "fps": self._robot.step_rate_hz}
            features[key] = {
                "dtype": "video",
                "shape": [camera.height_px, camera.width_px, 3],
                "names": ["height", "width", "channels"],
                "info": {f"video.{name}": value for name, value in video.items()} | {"has_audio": False},
            }
        return features

    def _stats(self, name: str, values: np.ndarray) -> dict[str, list[Any]]:
        image = name in self._video_keys
        rows = (
            values.reshape(-1, 3, 1, 1) / 255 if image else values.reshape(len(values), -1).astype(np.float64)
        )
        stats = {"min": rows.min(0), "max": rows.max(0), "mean": rows.mean(0), "std": rows.std(0)}
        stats |= zip(_QUANTILES, np.quantile(rows, list(_QUANTILES.values()), axis=0), strict=True)
        return {stat: figure.tolist() for stat, figure in stats.items()} | {"count": [len(rows)]}

    def _write_table(self, relative: str, table: pa.Table) -> None:
        (self._root / relative).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, self._root / relative)


def _arrow(values: np.ndarray) -> pa.Array:
    if values.ndim == 1:
        return pa.array(values)
    return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
