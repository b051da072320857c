"""Saliency scrolling by, with the detector's candidates on it and in a list."""

import math
from collections.abc import Sequence

from qtpy.QtCore import QPointF, QRectF
from qtpy.QtGui import QColor, QPen, QPolygonF

from kemo_ros.monitor import canvas as c
from kemo_ros.monitor.journal import TRACE_S
from kemo_ros.monitor.view import View

_TICK_S = 2
_ROW_PX = 23
_MIN_DEPTH = 0.01  # or a still arm's encoder noise would fill the plot


def axis_floor(values: Sequence[float]) -> float:
    """A round number below the values. The paper's detector stays near 1, and ours spans most of 0 to 1."""
    depth = max(_MIN_DEPTH, 1 - min(values, default=0))
    unit = 10 ** math.floor(math.log10(depth))
    return 1 - math.ceil(round(depth / unit, 6)) * unit


def draw_plot(canvas: c.Canvas, area: QRectF, view: View) -> None:
    plot = canvas.panel(area, "Saliency", "1 when the arms are still").adjusted(40, 22, -10, -14)
    first_s = max(0, view.time_s - TRACE_S)
    shown = [candidate for candidate in view.candidates if candidate.time_s >= first_s]
    floor = axis_floor([value for _, value in view.trace] + [candidate.saliency for candidate in shown])
    left, top, bottom = plot.left(), plot.top(), plot.bottom()
    px_per_s, px_per_unit = plot.width() / TRACE_S, plot.height() / (1 - floor)

    def point(time_s: float, saliency: float) -> QPointF:
        return QPointF(left + (time_s - first_s) * px_per_s, top + (1 - saliency) * px_per_unit)

    for level in (floor, (floor + 1) / 2, 1):
        start = point(first_s, level)
        canvas.line(start, point(first_s + TRACE_S, level), c.LINE)
        canvas.text(QRectF(left - 48, start.y() - 8, 40, 16), f"{level:.3g}", c.MUTED, 11, align=c.RIGHT)
    for time_s in range(math.ceil(first_s / _TICK_S) * _TICK_S, int(first_s + TRACE_S) + 1, _TICK_S):
        label = QRectF(point(time_s, 1).x() - 25, bottom + 4, 50, 16)
        canvas.text(label, f"{time_s} s", c.MUTED, 11, align=c.CENTRE)
    if points := [point(*sample) for sample in view.trace]:
        _draw_trace(canvas, points, bottom)
    for candidate in shown:
        spot = point(candidate.time_s, candidate.saliency)
        if candidate.number:
            canvas.line(QPointF(spot.x(), top - 4), QPointF(spot.x(), bottom), c.faded(c.GREEN, 0.45))
            canvas.dot(spot, 3.5, c.GREEN)
            spot.setY(top - 13)
        canvas.mark(spot, candidate.number)


def _draw_trace(canvas: c.Canvas, points: list[QPointF], bottom: float) -> None:
    canvas.setPen(QPen(c.faded(c.BLUE, 0), 0))
    canvas.setBrush(c.faded(c.BLUE, 0.13))
    canvas.setRenderHint(c.Canvas.Antialiasing, False)
    canvas.drawPolygon(QPolygonF([*points, QPointF(points[-1].x(), bottom), QPointF(points[0].x(), bottom)]))
    canvas.setRenderHint(c.Canvas.Antialiasing)
    # Qt strokes a wider line many times more slowly.
    canvas.setPen(QPen(QColor(c.BLUE), 0))
    canvas.drawPolyline(QPolygonF(points))
    canvas.dot(points[-1], 3.5, c.BLUE)


def draw_list(canvas: c.Canvas, area: QRectF, view: View) -> None:
    accepted = sum(bool(candidate.number) for candidate in view.candidates)
    inside = canvas.panel(
        area, "Candidates", f"{accepted} accepted, {len(view.candidates) - accepted} rejected"
    )
    for index, candidate in enumerate(view.candidates[::-1][: max(0, int(inside.height() // _ROW_PX))]):
        line = c.row(inside, index * _ROW_PX, _ROW_PX)
        canvas.mark(QPointF(line.left() + 9, line.center().y()), candidate.number)
        when = QRectF(line.left() + 20, line.top(), 50, _ROW_PX)
        canvas.text(when, f"{candidate.time_s:.1f} s", c.MUTED, 12, align=c.RIGHT)
        change = "" if math.isnan(candidate.visual_change) else f" ({candidate.visual_change:.2f})"
        canvas.text(
            line.adjusted(80, 0, 0, 0), candidate.reason + change, c.TEXT if candidate.number else c.AMBER, 12
        )
