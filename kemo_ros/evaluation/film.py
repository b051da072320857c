"""Draws a video frame: the cameras beside the keyframes found so far."""

from collections.abc import Collection, Sequence

import cv2
import numpy as np

from kemo_ros.images import fit_square

_MAIN_PX, _SIDE_PX, _THUMB_PX, _GAP_PX, _CAPTION_PX = 384, 192, 120, 8, 40
_COLUMNS, _ROWS = 6, 3
_PAPER, _INK, _ACCENT = (22, 24, 29), (235, 235, 235), (80, 200, 255)


def _write(canvas: np.ndarray, text: str, x_px: int, y_px: int, scale: float = 0.45) -> None:
    (width, height), below = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
    cv2.rectangle(canvas, (x_px - 3, y_px - height - 3), (x_px + width + 3, y_px + below), _PAPER, cv2.FILLED)
    cv2.putText(canvas, text, (x_px, y_px), cv2.FONT_HERSHEY_SIMPLEX, scale, _INK, 1, cv2.LINE_AA)


class Film:
    """The first camera is shown large, and is the one in the thumbnails."""

    def __init__(self, cameras: Sequence[str]) -> None:
        self._cameras = cameras
        self._strip_x_px = _MAIN_PX + len(cameras) // 2 * _SIDE_PX + _GAP_PX
        self.width_px = self._strip_x_px + _COLUMNS * (_THUMB_PX + _GAP_PX)
        self.height_px = _CAPTION_PX + _MAIN_PX + _GAP_PX
        self._canvas = np.full((self.height_px, self.width_px, 3), _PAPER, np.uint8)
        self._thumbnails: list[tuple[int, np.ndarray]] = []
        self._remembered: Collection[int] = ()

    def clear(self) -> None:
        self._thumbnails = []

    def add_keyframe(self, keyframe_id: int, time_s: float, image: np.ndarray) -> None:
        thumbnail = fit_square(image, _THUMB_PX)
        _write(thumbnail, f"{time_s:.1f} s", 5, _THUMB_PX - 7)
        if len(self._thumbnails) == _COLUMNS * _ROWS:
            # The oldest that memory has let go, or else the oldest.
            held = [shown_id in self._remembered for shown_id, _ in self._thumbnails]
            del self._thumbnails[held.index(min(held))]
        self._thumbnails.append((keyframe_id, thumbnail))

    def draw(self, images: Sequence[np.ndarray], caption: str, remembered: Collection[int]) -> np.ndarray:
        canvas, self._remembered = self._canvas, remembered
        cv2.rectangle(canvas, (0, 0), (self.width_px, self.height_px), _PAPER, cv2.FILLED)
        _write(canvas, caption, _GAP_PX, 26, 0.6)
        _write(canvas, "keyframes (outlined: in memory)", self._strip_x_px + 3, 26, 0.6)
        for index, (camera, image) in enumerate(zip(self._cameras, images, strict=True)):
            column, row = divmod(index - 1, 2)
            size, x, y = (
                (_SIDE_PX, _MAIN_PX + column * _SIDE_PX, row * _SIDE_PX) if index else (_MAIN_PX, 0, 0)
            )
            canvas[_CAPTION_PX + y :, x:][:size, :size] = fit_square(image, size)
            _write(canvas, camera, x + 6, _CAPTION_PX + y + 18)
        for index, (keyframe_id, thumbnail) in enumerate(self._thumbnails):
            row, column = divmod(index, _COLUMNS)
            x, y = (
                self._strip_x_px + column * (_THUMB_PX + _GAP_PX),
                _CAPTION_PX + 4 + row * (_THUMB_PX + _GAP_PX),
            )
            canvas[y:, x:][:_THUMB_PX, :_THUMB_PX] = (
                thumbnail if keyframe_id in remembered else thumbnail // 4 * 3
            )
            if keyframe_id in remembered:
                cv2.rectangle(canvas, (x - 1, y - 1), (x + _THUMB_PX, y + _THUMB_PX), _ACCENT, 2)
        return canvas
