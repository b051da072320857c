"""The buttons, and what became of the last one pressed."""

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QGridLayout, QHBoxLayout, QLabel, QPushButton, QShortcut, QSizePolicy, QWidget

from kemo_ros.monitor import canvas as c
from kemo_ros.monitor.requests import STOPS, Requests
from kemo_ros.monitor.view import Level, View

_LABELS = {
    "start": "Start",
    "stop": "Stop",
    "reset": "Reset",
    "home": "Home",
    "takeover": "Take over",
    "save": "Save",
    "discard": "Discard",
    "redo": "Redo",
}
_WHILE_RECORDING = ("save", "discard", "redo")
_STYLE = f"""
QPushButton {{ background: {c.LINE}; color: {c.TEXT}; border: none; border-radius: 6px; font-size: 14px;
    min-height: 42px; }}
QPushButton:hover {{ background: #3a4556; }}
QPushButton:disabled {{ background: {c.PANEL}; color: #4d5766; }}
QPushButton#start:enabled {{ color: {c.GREEN}; font-weight: bold; }}
QPushButton#estop {{ background: {c.ALARM}; color: white; font-size: 24px; font-weight: bold;
    min-height: 84px; }}
QPushButton:pressed, QPushButton#estop:pressed {{ background: {c.MUTED}; }}
"""
_OUTCOME_STYLES = {
    Level.OK: f"color: {c.GREEN}; background: {c.PANEL};",
    Level.WARNING: f"color: {c.AMBER}; background: {c.PANEL};",
    Level.FAULT: f"color: white; background: {c.ALARM}; font-weight: bold;",
}


class Controls(QWidget):
    def __init__(self, requests: Requests) -> None:
        super().__init__()
        self._requests, self._level = requests, Level.FAULT
        self.setStyleSheet(_STYLE)
        self.buttons = {name: self._button(name, label) for name, label in _LABELS.items()}
        row = QHBoxLayout()
        for button in self.buttons.values():
            row.addWidget(button)
        self.buttons["estop"] = estop = self._button("estop", "EMERGENCY STOP\nEsc")
        estop.setFixedWidth(c.SIDE_PX)
        escape = QShortcut(QKeySequence(Qt.Key_Escape), self)
        # Ambiguous when rqt holds two monitors.
        for signal in (escape.activated, escape.activatedAmbiguously):
            signal.connect(lambda: requests.send("estop"))
        self.outcome = QLabel()
        self.outcome.setTextFormat(Qt.PlainText)
        self.outcome.setWordWrap(True)
        # Or a long refusal would move the buttons under the user's hand.
        self.outcome.setSizePolicy(QSizePolicy.Ignored, QSizePolicy.Ignored)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(c.GAP_PX)
        grid.addLayout(row, 0, 0)
        grid.addWidget(self.outcome, 1, 0)
        grid.addWidget(estop, 0, 1, 2, 1)
        grid.setRowStretch(1, 1)

    def show_view(self, view: View) -> None:
        for name, button in self.buttons.items():
            button.setEnabled(view.live or name in STOPS)
        for name in _WHILE_RECORDING:
            self.buttons[name].setVisible(view.recording)
        self.buttons["takeover"].setVisible("policy" in view.nodes)
        self.buttons["takeover"].setText("Hand back" if view.taken_over else _LABELS["takeover"])
        level, text = self._requests.outcome()
        self.outcome.setText(text)
        if level != self._level:
            self._level = level
            self.outcome.setStyleSheet(
                f"font-size: 14px; border-radius: 6px; padding: 0 8px; {_OUTCOME_STYLES[level]}"
            )

    def _button(self, name: str, label: str) -> QPushButton:
        button = QPushButton(label, self)
        button.setObjectName(name)
        # A button with the focus takes the space bar for a click.
        button.setFocusPolicy(Qt.NoFocus)
        # A stop goes out on the way down; anything else can be called off by sliding away.
        signal = button.pressed if name in STOPS else button.clicked
        signal.connect(lambda *_: self._requests.send(name))
        return button
