"""Decodes a webcam's JPEG frames. OpenCV would pass a frame with a hole in it as sound."""

import re

import numpy as np
import simplejpeg

# libjpeg's warnings that pixels were lost. Sound cameras cause others on every frame, such as stray padding.
_LOSS = re.compile("premature end|bad huffman|instead of rst", re.IGNORECASE)


def decode(data: np.ndarray, strict: bool = True) -> np.ndarray | None:
    """RGB, or None if the frame is damaged."""
    try:
        return simplejpeg.decode_jpeg(data.ravel(), strict=strict)
    except ValueError as error:
        return decode(data, strict=False) if strict and not _LOSS.search(str(error)) else None
