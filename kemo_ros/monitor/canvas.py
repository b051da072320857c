"""The monitor's colours, and the few shapes that every panel is made of. All text is drawn as it is."""

import functools

from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QFont, QImage, QPainter, QPen
from sensor_msgs.msg import Image

from kemo_ros.monitor.view import Level

BACKGROUND, PANEL, WELL, LINE = "#0e1116", "#181d25", "#0a0c10", "#2b333f"
TEXT, MUTED = "#e8edf4", "#8f9bad"
GREEN, AMBER, RED, BLUE, VIOLET = "#3fcf8e", "#f5b642", "#ff5a5f", "#5ab0ff", "#b79cff"
ALARM = "#c4161c"
LEVELS = {Level.OK: GREEN, Level.WARNING: AMBER, Level.FAULT: RED}
LEFT, CENTRE, RIGHT = Qt.AlignLeft, Qt.AlignHCenter, Qt.AlignRight
GAP_PX, PAD_PX, SIDE_PX = 8, 12, 350
_TITLE_PX = 32


@functools.cache
def _font(size_px: int, bold: bool) -> QFont:
    font = QFont()
    font.setPixelSize(size_px)
    font.setBold(bold)
    return font


def faded(colour: str, opacity: float) -> QColor:
    result = QColor(colour)
    result.setAlphaF(opacity)
    return result


def row(area: QRectF, top_px: float, height_px: float, indent_px: float = 0) -> QRectF:
    return QRectF(area.left() + indent_px, area.top() + top_px, area.width() - indent_px, height_px)


def columns(area: QRectF, count: int) -> list[QRectF]:
    pitch = (area.width() + GAP_PX) / count
    return [QRectF(area.left() + i * pitch, area.top(), pitch - GAP_PX, area.height()) for i in range(count)]


class Canvas(QPainter):
    def text(
        self,
        area: QRectF,
        text: str,
        colour: str = TEXT,
        size_px: int = 13,
        bold: bool = False,
        align: int = LEFT,
    ) -> None:
        """One line, shortened to fit."""
        self.setFont(_font(size_px, bold))
        self.setPen(QColor(colour))
        line = self.fontMetrics().elidedText(" ".join(text.split()), Qt.ElideRight, int(area.width()))
        self.drawText(area, int(align | Qt.AlignVCenter), line)

    def paragraph(self, area: QRectF, text: str, colour: str, size_px: int = 12) -> float:
        """Wrapped, and cut off at the bottom. Returns the height used."""
        self.setFont(_font(size_px, False))
        self.setPen(QColor(colour))
        return min(area.height(), self.drawText(area, int(Qt.TextWordWrap), text).height())

    def box(self, area: QRectF, colour: str | QColor, radius_px: float = 6) -> None:
        self.setPen(Qt.NoPen)
        self.setBrush(QColor(colour))
        self.drawRoundedRect(area, radius_px, radius_px)

    def line(self, start: QPointF, end: QPointF, colour: str | QColor) -> None:
        self.setPen(QPen(QColor(colour), 1))
        self.drawLine(start, end)

    def dot(self, centre: QPointF, radius_px: float, colour: str) -> None:
        self.setPen(Qt.NoPen)
        self.setBrush(QColor(colour))
        self.drawEllipse(centre, radius_px, radius_px)

    def mark(self, centre: QPointF, number: int | None) -> None:
        """A keyframe's numbered disc, or a rejected candidate's cross."""
        if number:
            self.dot(centre, 9, GREEN)
            label = QRectF(centre.x() - 15, centre.y() - 9, 30, 18)
            self.text(label, str(number), WELL, 12 - len(str(number)), bold=True, align=CENTRE)
            return
        self.setPen(QPen(QColor(AMBER), 2))
        for arm in (QPointF(4, 4), QPointF(4, -4)):
            self.drawLine(centre - arm, centre + arm)

    def bar(self, area: QRectF, share: float, colour: str) -> None:
        self.box(area, LINE, 2)
        if share > 0:
            self.box(QRectF(area.left(), area.top(), area.width() * min(share, 1), area.height()), colour, 2)

    def panel(self, area: QRectF, title: str, note: str = "") -> QRectF:
        """Returns the room inside."""
        self.box(area, PANEL)
        heading = row(area, 0, _TITLE_PX).adjusted(PAD_PX, 0, -PAD_PX, 0)
        self.text(heading, title, bold=True)
        taken_px = self.fontMetrics().horizontalAdvance(title) + PAD_PX
        self.text(heading.adjusted(taken_px, 0, 0, 0), note, MUTED, 12)
        return area.adjusted(PAD_PX, _TITLE_PX, -PAD_PX, -PAD_PX)

    def picture(self, area: QRectF, message: Image) -> None:
        """Centred and whole."""
        width, height = message.width, message.height
        # Qt would read past the end of a short buffer.
        whole = 0 < 3 * width <= message.step and 0 < height * message.step == len(message.data)
        if message.encoding != "rgb8" or not whole:
            self.text(area, "not an rgb8 image", AMBER, align=CENTRE)
            return
        scale = min(area.width() / width, area.height() / height)
        target = QRectF(0, 0, width * scale, height * scale)
        target.moveCenter(area.center())
        pixels = message.data.tobytes()  # must outlive the QImage
        image = QImage(pixels, width, height, message.step, QImage.Format_RGB888)
        self.drawImage(target, image.convertToFormat(QImage.Format_RGB32))
