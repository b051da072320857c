"""Reads the parts of a message, trusting none of them. Each error names its key."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from kemo_ros.errors import KemoError
from kemo_ros.images import fit_square
from kemo_ros.serving.metadata import Metadata

_MAX_ROWS = 1000
_MAX_MAGNITUDE = 1e6
_MAX_TEXT = 2000


def required(message: Mapping[str, Any], key: str, where: str = "the request") -> Any:
    if message.get(key) is None:
        raise KemoError(f"{where} has no '{key}'")
    return message[key]


def whole(value: Any, key: str, limit: int = 2**32) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value < limit:
        raise KemoError(f"{key} must be a whole number from 0 to {limit - 1}, not {_kind(value)}")
    return value


def text(value: Any, key: str) -> str:
    if isinstance(value, np.ndarray) and value.shape == () and value.dtype.kind == "U":
        value = value.item()
    if not isinstance(value, str) or len(value) > _MAX_TEXT:
        raise KemoError(f"{key} must be text of at most {_MAX_TEXT} characters")
    return value


def joints(value: Any, key: str, metadata: Metadata) -> np.ndarray:
    array = numbers(value, key)
    if array.shape != (len(metadata.joints),):
        raise KemoError(f"{key} must hold the {len(metadata.joints)} joints, but has shape {array.shape}")
    return array


def rows(value: Any, key: str, metadata: Metadata, fewest: int) -> np.ndarray:
    array, count = numbers(value, key), len(metadata.joints)
    if array.shape[1:] != (count,) or not fewest <= len(array) <= _MAX_ROWS:
        raise KemoError(
            f"{key} must be {fewest} to {_MAX_ROWS} rows of {count} joints, but has shape {array.shape}"
        )
    return array


def numbers(value: Any, key: str) -> np.ndarray:
    """A float64 copy, which the caller may keep."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise KemoError(f"{key} has rows of different lengths") from error
    if array.dtype.kind not in "iuf" or array.size > 100 * _MAX_ROWS:
        raise KemoError(f"{key} must be a small array of numbers, not {_kind(value)}")
    array = array.astype(np.float64)
    if not np.abs(array).max(initial=0) <= _MAX_MAGNITUDE:
        raise KemoError(f"{key} holds a value that is not finite, or is beyond {_MAX_MAGNITUDE:g}")
    return array


def images(value: Any, key: str, metadata: Metadata) -> list[np.ndarray]:
    """The model's cameras as (image_px, image_px, 3). Other cameras are ignored, as openpi's `cam_low` is."""
    if not isinstance(value, Mapping):
        raise KemoError(f"{key} must map camera names to images, not be {_kind(value)}")
    if missing := [name for name in metadata.cameras if name not in value]:
        raise KemoError(f"{key} has no '{missing[0]}'; the model needs {', '.join(metadata.cameras)}")
    return [_image(value[name], f"{key}.{name}", metadata.image_px) for name in metadata.cameras]


def _image(image: Any, key: str, size_px: int) -> np.ndarray:
    usable = isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.ndim == 3 and image.size
    if not usable or 3 not in (image.shape[0], image.shape[2]):
        raise KemoError(
            f"{key} must be uint8 RGB, (3, height, width) or (height, width, 3), not {_kind(image)}"
        )
    if image.shape[0] == 3:
        image = cv2.merge(tuple(image))  # several times faster than copying a transpose
    return image if image.shape[:2] == (size_px, size_px) else fit_square(image, size_px)


def _kind(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} of shape {value.shape}"
    return repr(value) if isinstance(value, int | float | None) else f"a {type(value).__name__}"
