"""From a camera's bytes to RGB, and the one resize between a camera and a model."""

from typing import Any

import cv2
import numpy as np

from kemo_ros.errors import KemoError, unknown

# Every node is its own process already; a thread pool in each only fights over the cores.
cv2.setNumThreads(1)

# Channels, and the conversion to RGB.
_ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
}


def rgb_of(data: Any, encoding: str, width: int, height: int, row_bytes: int) -> np.ndarray:
    """(height, width, 3) uint8 RGB, from the fields of a ROS image."""
    if encoding not in _ENCODINGS:
        raise KemoError(unknown("image encoding", encoding, _ENCODINGS))
    channels, conversion = _ENCODINGS[encoding]
    if not 0 < width * channels <= row_bytes or not 0 < height * row_bytes == len(data):
        raise KemoError(f"{len(data)} bytes are not a {width}x{height} {encoding} image")
    rows = np.frombuffer(data, np.uint8).reshape(height, -1)
    image = rows[:, : width * channels].reshape(height, width, channels)
    return image if conversion is None else cv2.cvtColor(image, conversion)


def fit_square(image: np.ndarray, size_px: int) -> np.ndarray:
    """Scale (height, width, 3) to fit `size_px` squared, centred on black."""
    height, width = image.shape[:2]
    longest = max(height, width)
    new_height, new_width = (max(1, side * size_px // longest) for side in (height, width))
    resized = cv2.resize(image, (new_width, new_height), interpolation=cv2.INTER_AREA)
    if new_height == new_width:
        return resized
    square = np.zeros((size_px, size_px, 3), np.uint8)
    top, left = (size_px - new_height) // 2, (size_px - new_width) // 2
    square[top : top + new_height, left : left + new_width] = resized
    return square
