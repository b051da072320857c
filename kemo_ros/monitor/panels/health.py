"""Each node's heartbeat, rates, latencies and losses."""

from collections.abc import Mapping

from qtpy.QtCore import QPointF, QRectF

from kemo_ros.monitor import canvas as c
from kemo_ros.monitor.view import Level, View

_HEADLINES = (
    ("control", "controller", "ticks_hz", "Hz"),
    ("inference", "policy", "inference_ms", "ms"),
    ("chunk age", "controller", "chunk_age_ms", "ms"),
)
_RATES = ("steps", "chunks", "readings", "commands")
_NO_LOSSES = ("ticks", "keyframes", "scenes", "engine", *_RATES)
_TILE_PX, _ROW_PX, _NAME_PX = 58, 23, 140


def rates(figures: Mapping[str, str]) -> str:
    parts = [f"{name} {figures[key]} Hz" for name in _RATES if (key := f"{name}_hz") in figures]
    return ", ".join(parts + [f"encode {figures[key]} ms" for key in figures.keys() & {"encode_ms"}])


def losses(figures: Mapping[str, str]) -> str:
    """Whatever else a node counts or reports is something lost, refused or held back."""
    return ", ".join(
        f"{key.replace('_', ' ')} {value}"
        for key, value in figures.items()
        if key not in _NO_LOSSES
        and not key.endswith(("_hz", "_ms", "_frames"))
        and value not in ("", "0")
        and (key, value) != ("speed", "1.0")
    )


def draw(canvas: c.Canvas, area: QRectF, view: View) -> None:
    factor = view.task.real_time_factor if view.live else 0
    inside = canvas.panel(area, "Health", f"simulating at {factor:.2f} of real time" if factor else "")
    for (label, node, key, unit), tile in zip(
        _HEADLINES, c.columns(c.row(inside, 0, _TILE_PX), len(_HEADLINES)), strict=True
    ):
        value = view.nodes[node].figures.get(key) if node in view.nodes else None
        canvas.box(tile, c.BACKGROUND)
        words = f"{float(value):.0f} {unit}" if value and float(value) else "-"
        canvas.text(c.row(tile, 6, 28), words, size_px=20, bold=True, align=c.CENTRE)
        canvas.text(c.row(tile, 34, 18), label, c.MUTED, 12, align=c.CENTRE)
    inside.adjust(0, _TILE_PX + c.GAP_PX, 0, 0)
    # The troubled come first, so that they are never the ones cut off.
    for name, health in sorted(view.nodes.items(), key=lambda item: item[1].level == Level.OK):
        if inside.height() < _ROW_PX:
            break
        line = c.row(inside, 0, _ROW_PX)
        canvas.dot(QPointF(line.left() + 9, line.center().y()), 4, c.LEVELS[health.level])
        canvas.text(QRectF(line.left() + 22, line.top(), _NAME_PX - 22, _ROW_PX), name, size_px=12)
        canvas.text(line.adjusted(_NAME_PX, 0, 0, 0), rates(health.figures), c.MUTED, 12, align=c.RIGHT)
        inside.adjust(0, _ROW_PX, 0, 0)
        if remark := health.problem or losses(health.figures):
            colour = c.RED if health.level == Level.FAULT else c.AMBER
            inside.adjust(0, canvas.paragraph(inside.adjusted(22, 0, 0, 0), remark, colour), 0, 0)
