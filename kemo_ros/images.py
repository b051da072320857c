"""The one resize between a camera and a model."""

import cv2
import numpy as np

# Every node is its own process already; a thread pool in each only fights over the cores.
cv2.setNumThreads(1)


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
