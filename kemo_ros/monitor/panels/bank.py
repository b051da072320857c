"""The keyframes in the bank, with the policy's attention on each and its gate."""

from qtpy.QtCore import QPointF, QRectF

from kemo_ros.monitor import canvas as c
from kemo_ros.monitor.view import Slot, View

_USUAL_SLOTS = 8
_MIN_SLOT_PX = 64
_GATE_PX = 190
_SEAM_PX = 2
_HISTORY_PX = 24


def draw(canvas: c.Canvas, area: QRectF, view: View) -> None:
    count = max(1, min(max(_USUAL_SLOTS, len(view.bank)), int(area.width() // _MIN_SLOT_PX)))
    shown = view.bank[-count:]
    note = "oldest first" if len(shown) == len(view.bank) else f"the newest {len(shown)} of {len(view.bank)}"
    if view.gate is not None:
        note += ", with the policy's attention"
    inside = canvas.panel(area, "Memory bank" if "keyframe_memory" in view.nodes else "Keyframes", note)
    meter = QRectF(inside.right() - _GATE_PX, area.top(), _GATE_PX, inside.top() - area.top())
    if (share := view.gate if view.progress is None else view.progress) is not None:
        label = f"gate {share:.2f}" if view.progress is None else f"{share:.0%} done"
        canvas.text(meter, label, c.VIOLET, bold=True)
        canvas.bar(c.row(meter, 13, 7, indent_px=82), share, c.VIOLET)
    if view.phrases:
        history = f"History, newest first: {', '.join(view.phrases[::-1])}"
        canvas.text(c.row(inside, 0, _HISTORY_PX), history, c.VIOLET, 12)
        inside = inside.adjusted(0, _HISTORY_PX, 0, 0)
    most = max((slot.attention or 0 for slot in view.bank), default=0)
    for index, cell in enumerate(c.columns(inside, count)):
        if index < len(shown):
            _draw_slot(canvas, cell, shown[index], most)
        else:
            canvas.box(cell, c.BACKGROUND)


def _draw_slot(canvas: c.Canvas, cell: QRectF, slot: Slot, most: float) -> None:
    if slot.attention and slot.attention == most:
        canvas.box(cell.adjusted(-2, -2, 2, 2), c.VIOLET, 8)
    canvas.box(cell, c.BACKGROUND)
    inside = cell.adjusted(6, 4, -6, -8)
    heading = c.row(inside, 0, 24)
    if candidate := slot.candidate:
        canvas.mark(QPointF(heading.left() + 9, heading.center().y()), candidate.number)
        canvas.text(heading.adjusted(24, 0, 0, 0), f"{candidate.time_s:.1f} s", size_px=12)
    if slot.attention is not None:
        canvas.bar(c.row(inside, inside.height() - 7, 7), slot.attention / (most or 1), c.VIOLET)
        if inside.width() > 100:
            canvas.text(heading, f"{slot.attention:.0%}", c.VIOLET, bold=True, align=c.RIGHT)
    _draw_images(canvas, inside.adjusted(0, 26, 0, -11), slot)


def _draw_images(canvas: c.Canvas, area: QRectF, slot: Slot) -> None:
    """The first camera large, and the others in a row below it."""
    if not slot.images:
        canvas.text(area, f"step {slot.id}", c.MUTED, 12, align=c.CENTRE)
        return
    first, *others = slot.images
    across = max(2, len(others))
    side = min(area.width(), area.height() / (1 + bool(others) / across))
    left = area.center().x() - side / 2
    canvas.picture(QRectF(left, area.top(), side, side), first)
    small = (side - _SEAM_PX * (across - 1)) / across
    for index, image in enumerate(others):
        corner = QPointF(left + index * (small + _SEAM_PX), area.top() + side + _SEAM_PX)
        canvas.picture(QRectF(corner.x(), corner.y(), small, small), image)
