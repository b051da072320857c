"""The newest frame of each camera."""

import math

from qtpy.QtCore import QRectF
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image

from kemo_ros.monitor import canvas as c
from kemo_ros.monitor.view import Camera, View


def draw(canvas: c.Canvas, area: QRectF, view: View) -> None:
    if not view.cameras:
        canvas.text(canvas.panel(area, "Cameras"), "none found", c.MUTED, align=c.CENTRE)
        return
    figures = {key: value for node in view.nodes.values() for key, value in node.figures.items()}
    for camera, cell in zip(view.cameras, c.columns(area, len(view.cameras)), strict=True):
        rate_hz = None if camera.silent_s else figures.get(f"{camera.name}_frames_hz")
        _draw_camera(canvas, canvas.panel(cell, camera.name, f"{rate_hz} Hz" if rate_hz else ""), camera)


def _draw_camera(canvas: c.Canvas, area: QRectF, camera: Camera) -> None:
    if camera.frame:
        canvas.picture(area, deserialize_message(camera.frame, Image))
    if camera.silent_s:
        canvas.box(area, c.faded(c.WELL, 0.75), 0)
        words = "no frames yet" if math.isinf(camera.silent_s) else f"no frame for {camera.silent_s:.0f} s"
        canvas.text(area, words, c.RED, 16, bold=True, align=c.CENTRE)
