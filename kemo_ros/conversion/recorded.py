"""What bags and HDF5 files share: an episode each, with images that need encoding."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from kemo_ros.conversion.source import TASK, Description, Piece
from kemo_ros.data.footage import ClipWriter
from kemo_ros.data.layout import IMAGE_PREFIX
from kemo_ros.data.metadata import arrow_column
from kemo_ros.data.schema import Schema
from kemo_ros.errors import KemoError


def numbered(paths: Sequence[Path]) -> dict[int, Path]:
    """In natural order, by the number in `episode_N` if every name has its own, else by position."""
    ordered = sorted(
        paths, key=lambda path: [int(it) if it.isdecimal() else it for it in re.split(r"(\d+)", str(path))]
    )
    by_name = {int(it[1]): path for path in ordered if (it := re.fullmatch(r"episode_?(\d+)", path.stem))}
    return by_name if len(by_name) == len(paths) else dict(enumerate(ordered))


def even(image: np.ndarray) -> np.ndarray:
    """Video needs even sizes, so an odd last row or column is cut."""
    return image[: image.shape[0] & ~1, : image.shape[1] & ~1]


def size_px(image: np.ndarray) -> tuple[int, int]:
    return even(image).shape[1::-1]


def describe(schema: Schema, extras: Mapping[str, Sequence[str]]) -> Description:
    """`extras` gives the names of the values in each further column."""
    columns = schema.features() | {
        key: {"dtype": "float32", "shape": [len(names)], "names": list(names)}
        for key, names in extras.items()
    }
    return Description(schema.robot_type, schema.rate_hz, columns, frozenset(schema.video_keys))


def recorded_piece(
    result: Description,
    drafts: Path,
    instruction: str,
    columns: Mapping[str, np.ndarray],
    images: Iterable[tuple[str, np.ndarray]],
    notes: list[str],
) -> Piece:
    """`images` yields a camera's name and its next frame, with the cameras in any order."""
    shapes, cut = {key: result.columns[key]["shape"] for key in result.video_keys}, set()
    with ExitStack() as stack:
        writers = {
            key: stack.enter_context(closing(ClipWriter(drafts, result.rate_hz, (width_px, height_px))))
            for key, (height_px, width_px, _) in shapes.items()
        }
        for camera, image in images:
            key, frame = IMAGE_PREFIX + camera, even(image)
            if list(frame.shape) != shapes[key] or frame.dtype != np.uint8:
                given = f"a {image.dtype} image of shape {list(image.shape)}"
                raise KemoError(f"camera '{camera}' gives {given}, not uint8 of shape {shapes[key]}")
            if frame.shape != image.shape:
                cut.add(camera)
            writers[key].write(frame)
    notes = notes + [f"camera '{it}' loses its last row or column, as video needs even sizes" for it in cut]
    arrays = {key: arrow_column(rows.astype(result.columns[key]["dtype"])) for key, rows in columns.items()}
    tasks = {TASK: [instruction] * len(next(iter(arrays.values())))}
    return Piece(arrays, tasks, {key: writer.clip() for key, writer in writers.items()}, notes=notes)
