"""Lays the panels out, and draws a view into an image. Any thread may do so."""

from qtpy.QtCore import QRectF, QSize
from qtpy.QtGui import QColor, QImage

from kemo_ros.monitor import canvas as c
from kemo_ros.monitor.panels import bank, banner, cameras, health, saliency
from kemo_ros.monitor.view import View

_BANNER_PX = 56


def _split(area: QRectF, *shares: float) -> list[QRectF]:
    """Into rows, each with its share of the height."""
    height_px = area.height() + c.GAP_PX
    return [
        c.row(area, sum(shares[:index]) * height_px, share * height_px - c.GAP_PX)
        for index, share in enumerate(shares)
    ]


def render(view: View, size: QSize, pixel_ratio: float) -> QImage:
    image = QImage(size * pixel_ratio, QImage.Format_RGB32)
    image.setDevicePixelRatio(pixel_ratio)
    image.fill(QColor(c.BACKGROUND))
    whole = QRectF(0, 0, size.width(), size.height())
    body = whole.adjusted(0, _BANNER_PX + c.GAP_PX, 0, 0)
    top, middle, bottom = _split(body.adjusted(0, 0, -c.SIDE_PX - c.GAP_PX, 0), 0.41, 0.23, 0.36)
    upper, lower = _split(body.adjusted(body.width() - c.SIDE_PX, 0, 0, 0), 0.5, 0.5)
    canvas = c.Canvas(image)
    try:
        canvas.setRenderHints(c.Canvas.Antialiasing | c.Canvas.SmoothPixmapTransform)
        banner.draw(canvas, c.row(whole, 0, _BANNER_PX), view)
        cameras.draw(canvas, top, view)
        saliency.draw_plot(canvas, middle, view)
        bank.draw(canvas, bottom, view)
        saliency.draw_list(canvas, lower, view)
        if not view.live:
            canvas.box(body, c.faded(c.BACKGROUND, 0.7), 0)
        health.draw(canvas, upper, view)
    finally:
        canvas.end()
    return image
