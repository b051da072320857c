"""Shows the dashboard. Drawing has its own thread, so that a click never waits behind it."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

from qtpy.QtCore import QRectF, Qt, Signal
from qtpy.QtGui import QImage, QPaintEvent
from qtpy.QtWidgets import QWidget

from kemo_ros.monitor import canvas as c
from kemo_ros.monitor.dashboard import render
from kemo_ros.monitor.view import View

_STALLED_S = 1.0


class Screen(QWidget):
    _drawn = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._drawer = ThreadPoolExecutor(1)
        self._job: Future[QImage] | None = None
        self._image, self._drawn_s = QImage(), time.monotonic()
        self.setMinimumSize(900, 560)
        self.setAttribute(Qt.WA_OpaquePaintEvent)
        self._drawn.connect(self.update, Qt.QueuedConnection)

    def show_view(self, view: View) -> None:
        """Start on this view, unless an earlier one is still being drawn."""
        if self.stalled:
            self.update()
        if self.isVisible() and (not self._job or self._job.done()):
            self._job = self._drawer.submit(render, view, self.size(), self.devicePixelRatioF())
            self._job.add_done_callback(self._on_drawn)

    @property
    def stalled(self) -> bool:
        return time.monotonic() - self._drawn_s > _STALLED_S

    def stop(self) -> None:
        self._drawer.shutdown()

    def _on_drawn(self, job: Future[QImage]) -> None:
        self._image, self._drawn_s = job.result(), time.monotonic()
        self._drawn.emit()

    def paintEvent(self, _: QPaintEvent) -> None:
        canvas, area = c.Canvas(self), QRectF(self.rect())
        if self._image.isNull() or self.stalled:
            canvas.box(area, c.BACKGROUND, 0)
            canvas.text(area, "The display has stalled" * self.stalled, c.RED, 20, bold=True, align=c.CENTRE)
        else:
            canvas.drawImage(area, self._image)
        canvas.end()
