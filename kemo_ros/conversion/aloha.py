"""ALOHA's HDF5 files, an episode each."""

import functools
from collections.abc import Iterator
from pathlib import Path

import cv2
import h5py
import numpy as np

from kemo_ros.conversion.recorded import describe, recorded_piece, size_px
from kemo_ros.conversion.source import Description, Job, Piece, Source
from kemo_ros.data.layout import ACTION, STATE
from kemo_ros.data.parsing import reading
from kemo_ros.data.schema import Schema
from kemo_ros.errors import FileError

_RATE_HZ = 50.0  # the files do not hold it
_ARM = ("waist", "shoulder", "elbow", "forearm_roll", "wrist_angle", "wrist_rotate", "gripper")
_JOINTS = tuple(f"{side}_{joint}" for side in ("left", "right") for joint in _ARM)
_IMAGES = "observations/images"
# Under the names that LeRobot's and openpi's ALOHA datasets use.
_COLUMNS = {
    "observations/qpos": STATE,
    "action": ACTION,
    "observations/qvel": "observation.velocity",
    "observations/effort": "observation.effort",
    "base_action": "base_action",
}


def aloha_source(path: Path, instruction: str, rate_hz: float | None) -> Source:
    with reading(path), h5py.File(path, "r", locking=False) as file:
        for name in ("observations/qpos", "action"):
            if name not in file:
                raise FileError(path, f"is not an ALOHA episode: it has no '{name}'")
        arrays = {name: file[name] for name in _COLUMNS if name in file}
        cameras = dict(file.get(_IMAGES, {}))
        length = len(arrays["observations/qpos"])
        for array in (*arrays.values(), *cameras.values()):
            if len(array) != length or not length:
                raise FileError(path, f"'{array.name}' has {len(array)} frames and 'qpos' has {length}")
        names = {_COLUMNS[name]: _names(*array.shape[1:]) for name, array in arrays.items()}
        sizes_px = {name: size_px(_image(array, 0)) for name, array in cameras.items()}
        used = {"/compress_len", *(array.name for array in (*arrays.values(), *cameras.values()))}
        others: list[str] = []
        file.visit(others.append)
        notes = [
            f"'{name}' is left out"
            for name in others
            if isinstance(file[name], h5py.Dataset) and f"/{name}" not in used
        ]
    if not rate_hz:
        notes.append(f"HDF5 files hold no rate, so ALOHA's {_RATE_HZ:g} Hz is assumed; --fps sets another")
    schema = Schema("aloha", rate_hz or _RATE_HZ, names.pop(STATE), names.pop(ACTION), sizes_px)
    job = Job(str(path), functools.partial(_piece, path, instruction))
    return Source(path, describe(schema, names), [job], notes)


def _names(count: int) -> tuple[str, ...]:
    return _JOINTS if count == len(_JOINTS) else tuple(f"joint_{index}" for index in range(count))


def _image(array: h5py.Dataset, frame: int) -> np.ndarray:
    if array.ndim > 2:
        return array[frame]
    # ALOHA hands RGB to OpenCV's encoder, so its decoder gives RGB back. It ignores the padding.
    encoded = np.frombuffer(array[frame], np.uint8)
    if not encoded.size or (image := cv2.imdecode(encoded, cv2.IMREAD_COLOR)) is None:
        raise FileError(array.file.filename, f"frame {frame} of '{array.name}' is not an image")
    return image


def _images(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    with reading(path), h5py.File(path, "r", locking=False) as file:
        for camera, array in file.get(_IMAGES, {}).items():
            for frame in range(len(array)):
                yield camera, _image(array, frame)


def _piece(path: Path, instruction: str, result: Description, drafts: Path) -> Piece:
    with reading(path), h5py.File(path, "r", locking=False) as file:
        columns = {key: file[name][()].astype(np.float32) for name, key in _COLUMNS.items() if name in file}
    return recorded_piece(result, drafts, instruction, columns, _images(path), [])
