"""An episode's rows, whatever its columns are."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kemo_ros.data.dataset import Episode, value_names
from kemo_ros.data.parsing import open_table, reading
from kemo_ros.errors import FileError


def episode_rows(episode: Episode) -> pa.Table:
    with reading(episode.table):
        table, owners = _read(episode.table, episode.table.stat().st_mtime_ns)
        first, last = np.searchsorted(owners, [episode.index, episode.index + 1])
    if last - first != episode.length:
        cause = f"holds {last - first} rows of episode {episode.index}, which should have {episode.length}"
        raise FileError(episode.table, cause)
    return table.slice(first, episode.length)


# One file is kept, with images perhaps 100 MB, for the episodes that share it.
@functools.lru_cache(maxsize=1)
def _read(path: Path, _modified_ns: int) -> tuple[pa.Table, np.ndarray]:
    with open_table(path) as file:
        table = file.read(use_threads=False)
    if np.any(np.diff(table["episode_index"].to_numpy()) < 0):
        table = table.sort_by("episode_index")
    return table, table["episode_index"].to_numpy()


def is_vector(feature: dict[str, Any]) -> bool:
    """Whether a feature is one number, or one list of them, in each row."""
    return len(feature["shape"]) == 1 and feature["dtype"].startswith(("float", "int", "uint", "bool"))


def values_of(column: pa.Array) -> np.ndarray:
    flat = column.flatten() if pa.types.is_nested(column.type) else column
    return flat.to_numpy(zero_copy_only=False).reshape(len(column), -1)


def vectors(episode: Episode, table: pa.Table, key: str, feature: dict[str, Any]) -> np.ndarray:
    """(frames, values), of the type that is stored."""
    with reading(episode.table):
        if key not in table.column_names:
            raise KeyError(key)
        column, (width,) = table[key].combine_chunks(), feature["shape"]
        nested = pa.types.is_nested(column.type)
        if np.any((pc.list_value_length(column).to_numpy(zero_copy_only=False) if nested else 1) != width):
            raise FileError(episode.table, f"'{key}' does not hold {width} values in every row")
        if (values := values_of(column)).dtype == object:
            raise FileError(episode.table, f"'{key}' holds something other than numbers")
        return values


def not_finite(values: np.ndarray, key: str, feature: dict[str, Any]) -> str | None:
    if (finite := np.isfinite(values)).all():
        return None
    frames = np.flatnonzero(~finite.all(axis=1))
    names = ", ".join(np.array(value_names(feature))[~finite.all(axis=0)])
    where = f"frame {frames[0]}" + (f" and {len(frames) - 1} more" if len(frames) > 1 else "")
    return f"'{key}'{f' of {names}' if values.shape[1] > 1 else ''} is not finite at {where}"
