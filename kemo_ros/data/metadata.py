"""The contents of a LeRobot v3.0 dataset's tables and JSON files, with one episode to a file."""

import json
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kemo_ros.data.layout import DATA_PATH, FILES_PER_CHUNK, VIDEO_PATH

# LeRobot reads the task text from the pandas index of tasks.parquet.
_TASKS_METADATA = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": dtype, "metadata": None}
        for name, kind, dtype in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ],
}


class Described(Protocol):
    """A `Schema`, or the wider description of a converted dataset."""

    @property
    def robot_type(self) -> str: ...
    @property
    def rate_hz(self) -> float: ...
    @property
    def video_keys(self) -> list[str]: ...
    def features(self) -> dict[str, dict[str, Any]]: ...


def place(episode: int) -> dict[str, int]:
    return {"chunk_index": episode // FILES_PER_CHUNK, "file_index": episode % FILES_PER_CHUNK}


def numbering(episode: int, first_row: int, length: int, rate_hz: float) -> dict[str, np.ndarray]:
    """The columns that say where each row belongs."""
    frames = np.arange(length, dtype=np.int64)
    return {
        "timestamp": (frames / rate_hz).astype(np.float32),
        "frame_index": frames,
        "episode_index": np.full_like(frames, episode),
        "index": first_row + frames,
    }


def info_json(schema: Described, episodes: int, frames: int, tasks: int) -> bytes:
    info = {
        "codebase_version": "v3.0",
        "robot_type": schema.robot_type,
        "total_episodes": episodes,
        "total_frames": frames,
        "total_tasks": tasks,
        "chunks_size": FILES_PER_CHUNK,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 200,
        "fps": int(schema.rate_hz) if schema.rate_hz % 1 == 0 else schema.rate_hz,
        "splits": {"train": f"0:{episodes}"},
        "data_path": DATA_PATH,
        "video_path": VIDEO_PATH,
        "features": schema.features(),
    }
    return json.dumps(info, indent=2).encode()


def arrow_column(rows: np.ndarray) -> pa.Array:
    """From a (frames, values) array. LeRobot wants a single value bare, not in a list."""
    if rows.shape[1] == 1:
        return pa.array(rows[:, 0])
    return pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])


def data_parquet(columns: Mapping[str, np.ndarray]) -> bytes:
    return _parquet(pa.table({name: arrow_column(rows) for name, rows in columns.items()}))


def tasks_parquet(tasks: list[str]) -> bytes:
    table = pa.table({"task_index": range(len(tasks)), "task": tasks})
    return _parquet(table.replace_schema_metadata({"pandas": json.dumps(_TASKS_METADATA)}))


def episode_parquet(
    schema: Described, episode: int, tasks: list[str], rows: range, stats: dict[str, dict[str, Any]]
) -> bytes:
    row = {"episode_index": episode, "tasks": tasks, "length": len(rows)}
    row |= {"dataset_from_index": rows.start, "dataset_to_index": rows.stop}
    video = {**place(episode), "from_timestamp": 0.0, "to_timestamp": len(rows) / schema.rate_hz}
    groups: dict[str, Mapping[str, Any]] = {"data": place(episode), "meta/episodes": place(episode)}
    groups |= {f"videos/{key}": video for key in schema.video_keys}
    groups |= {f"stats/{key}": figures for key, figures in stats.items()}
    row |= {f"{prefix}/{name}": value for prefix, group in groups.items() for name, value in group.items()}
    table = pa.Table.from_pylist([row], pa.schema({name: _type(value) for name, value in row.items()}))
    return _parquet(table, use_dictionary=False, write_statistics=False, store_schema=False)


def _type(value: Any) -> pa.DataType:
    """pyarrow's own inference searches for optional libraries at every field, which takes far longer."""
    if isinstance(value, list):
        return pa.list_(_type(value[0]))
    return pa.string() if isinstance(value, str) else pa.float64() if isinstance(value, float) else pa.int64()


def _parquet(table: pa.Table, **options: bool) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, **options)
    return sink.getvalue().to_pybytes()
