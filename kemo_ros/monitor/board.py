"""Gathers a graph's messages into views. Time is passed in."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray

from kemo_ros import msg
from kemo_ros.monitor.journal import Journal
from kemo_ros.monitor.view import Camera, Health, Level, View

_SILENT_S = 1.0  # ten heartbeats
_FIGURES_LAST_S = 3.0  # three reports
_NEVER = (None, -math.inf)


def _silence_s(heard_s: float, now_s: float) -> float:
    return now_s - heard_s if now_s - heard_s > _SILENT_S else 0.0


class Board:
    def __init__(self, namespace: str) -> None:
        self._namespace = namespace
        self.advertised_cameras: Sequence[str] = ()
        self._episode = msg.Episode()
        # By episode, as a message may overtake the news of its episode.
        self._journals: defaultdict[int, Journal] = defaultdict(Journal)
        # Each with the time it was heard. Stamps are of no use for that: a simulator owns its clock.
        self._beats: dict[str, tuple[msg.NodeStatus, float]] = {}
        self._figures: dict[str, tuple[dict[str, str], float]] = {}
        self._frames: dict[str, tuple[bytes, float]] = {}

    def on_episode(self, episode: msg.Episode, now_s: float) -> None:
        if episode.id != self._episode.id:
            for earlier in [key for key in self._journals if key < episode.id]:
                del self._journals[earlier]
            # A graph never moves on without one of its nodes, so the silent belong to an earlier graph.
            for heard in (self._beats, self._frames):
                for name in [name for name, (_, heard_s) in heard.items() if _silence_s(heard_s, now_s)]:
                    del heard[name]
        self._episode = episode

    def on_news(self, message: Any, _: float) -> None:
        """Any message that belongs to an episode."""
        if message.episode_id >= self._episode.id:
            self._journals[message.episode_id].add(message)

    def on_status(self, status: msg.NodeStatus, now_s: float) -> None:
        self._beats[status.node] = (status, now_s)

    def on_diagnostics(self, report: DiagnosticArray, now_s: float) -> None:
        for status in report.status:
            namespace, _, node = status.name.rpartition("/")
            if namespace == self._namespace:
                self._figures[node] = ({pair.key: pair.value for pair in status.values}, now_s)

    def on_frame(self, camera: str, frame: bytes, now_s: float) -> None:
        self._frames[camera] = (frame, now_s)

    def silent_s(self, now_s: float) -> float:
        return _silence_s(self._beats.get("supervisor", _NEVER)[1], now_s)

    def view(self, now_s: float) -> View:
        episode, journal = self._episode, self._journals[self._episode.id]
        frames = {name: self._frames.get(name, _NEVER) for name in {*self.advertised_cameras, *self._frames}}
        return View(
            namespace=self._namespace,
            silent_s=self.silent_s(now_s),
            episode=episode,
            task=journal.task,
            cameras=[
                Camera(name, frame, _silence_s(heard_s, now_s))
                for name, (frame, heard_s) in sorted(frames.items())
            ],
            trace=journal.trace(episode.start),
            candidates=journal.candidates(episode.start),
            bank=journal.bank(episode.start),
            gate=journal.chunk.gate if journal.chunk and journal.chunk.attention else None,
            nodes={node: self._health(node, now_s) for node in sorted(self._beats)},
            phrases=journal.chunk.phrases if journal.chunk else (),
            progress=journal.chunk.progress if journal.chunk and journal.chunk.progress >= 0 else None,
        )

    def _health(self, node: str, now_s: float) -> Health:
        status, heard_s = self._beats[node]
        if silent_s := _silence_s(heard_s, now_s):
            return Health(Level.FAULT, f"silent for {silent_s:.0f} s", {})
        figures, reported_s = self._figures.get(node, ({}, -math.inf))
        level = Level.FAULT if status.fault else Level.WARNING if status.problem else Level.OK
        return Health(level, status.problem, figures if now_s - reported_s < _FIGURES_LAST_S else {})
