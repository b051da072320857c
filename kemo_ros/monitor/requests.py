"""Requests to the supervisor, and what became of the newest."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from rclpy.node import Node
from rclpy.task import Future
from std_srvs.srv import Trigger

from kemo_ros.monitor.view import Level
from kemo_ros.nodes import topics

STOPS = ("stop", "estop")
_ANSWER_S = 0.5
_SUCCESS_SHOWN_S = 5.0


@dataclass(frozen=True)
class _Request:
    name: str
    sent_s: float
    answer: Future | None  # None if it was withheld


class Requests:
    """No method waits."""

    def __init__(self, node: Node, is_live: Callable[[], bool]) -> None:
        self._clients = {name: node.create_client(Trigger, name) for name in topics.SERVICES}
        self._is_live = is_live
        self._newest: _Request | None = None

    def send(self, name: str) -> None:
        # A start queued for a stalled supervisor would move the arms whenever that recovers.
        answer = (
            self._clients[name].call_async(Trigger.Request()) if name in STOPS or self._is_live() else None
        )
        self._newest = _Request(name, time.monotonic(), answer)

    def outcome(self) -> tuple[Level, str]:
        if not (request := self._newest):
            return Level.OK, ""
        name = "emergency stop" if request.name == "estop" else request.name
        age_s = time.monotonic() - request.sent_s
        if request.answer is None:
            return Level.WARNING, f"{name} not sent: the supervisor is silent"
        if request.answer.done():
            if not (response := request.answer.result()).success:
                return Level.WARNING, f"{name} refused: {response.message}"
            return Level.OK, f"{name} acknowledged" if age_s < _SUCCESS_SHOWN_S else ""
        if age_s < _ANSWER_S:
            return Level.WARNING, f"{name} sent"
        advice = "Use the hardware stop." if request.name in STOPS else "It may still take effect."
        return Level.FAULT, f"{name.upper()} NOT ACKNOWLEDGED. {advice}"
