"""The monitor, as rqt and `kemo monitor` both show it."""

from qtpy.QtCore import QSize, Qt, QTimer
from qtpy.QtWidgets import QVBoxLayout, QWidget

from kemo_ros.monitor import canvas as c
from kemo_ros.monitor.controls import Controls
from kemo_ros.monitor.link import Link
from kemo_ros.monitor.screen import Screen

_REFRESH_MS = 100


class Monitor(QWidget):
    def __init__(self, namespace: str) -> None:
        super().__init__()
        self.link = Link(namespace)
        self.display, self.controls = Screen(), Controls(self.link.requests)
        self.setObjectName("monitor")
        self.setWindowTitle(f"KEMO monitor: {self.link.namespace}")
        self.setAttribute(Qt.WA_StyledBackground)
        self.setStyleSheet(f"#monitor {{ background: {c.BACKGROUND}; }}")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(*[c.GAP_PX] * 4)
        layout.setSpacing(c.GAP_PX)
        layout.addWidget(self.display, 1)
        layout.addWidget(self.controls)
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._refresh)
        self._timer.start(_REFRESH_MS)
        self._refresh()

    def sizeHint(self) -> QSize:
        return QSize(1440, 900)

    def shutdown(self) -> None:
        self._timer.stop()
        self.display.stop()
        self.link.close()

    def _refresh(self) -> None:
        view = self.link.view()
        self.controls.show_view(view)
        self.display.show_view(view)
