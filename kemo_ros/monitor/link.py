"""The monitor's ROS node, on a thread of its own."""

import dataclasses
import functools
import os
import re
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import rclpy
from rclpy.exceptions import InvalidNamespaceException
from rclpy.executors import ExternalShutdownException
from rclpy.experimental import EventsExecutor
from rclpy.validate_namespace import validate_namespace

from kemo_ros.errors import KemoError
from kemo_ros.monitor.board import Board
from kemo_ros.monitor.requests import Requests
from kemo_ros.monitor.view import View
from kemo_ros.nodes import topics
from kemo_ros.nodes.topics import Topic

_NEWS = (topics.SALIENCY, topics.EVENTS, topics.KEYFRAMES, topics.MEMORY, topics.ACTION_CHUNK, topics.TASK)
_DISCOVERY_S = 0.5
_SPIN_S = 0.1


class Link(ExitStack):
    """Listens until closed, to policy-sized images: raw ones cost the cameras and the monitor far more."""

    def __init__(self, namespace: str) -> None:
        super().__init__()
        self.namespace = _absolute(namespace)
        self._board, self._lock = Board(self.namespace), threading.Lock()
        self._cameras: set[str] = set()
        # Apart from rqt's context, whose executor other plugins can keep busy.
        context = rclpy.Context()
        rclpy.init(context=context, args=[])
        self.callback(context.try_shutdown)  # in rqt, Ctrl+C has done so already
        self._node = rclpy.create_node(
            f"monitor_{os.getpid()}",
            namespace=self.namespace,
            context=context,
            enable_rosout=False,
            start_parameter_services=False,
        )
        self.callback(self._node.destroy_node)
        self.requests = Requests(self._node, lambda: not self._board.silent_s(time.monotonic()))
        self._subscribe_to_graph()
        self._executor, self._closed = EventsExecutor(context=context), threading.Event()
        self._executor.add_node(self._node)
        thread = threading.Thread(target=self._spin, daemon=True)
        thread.start()
        self.callback(thread.join)
        self.callback(self._closed.set)

    def view(self) -> View:
        with self._lock:
            return self._board.view(time.monotonic())

    def _spin(self) -> None:
        with suppress(ExternalShutdownException):
            while not self._closed.is_set():
                self._executor.spin_once(_SPIN_S)

    def _subscribe_to_graph(self) -> None:
        # Only a reliable reader is sent what was latched. The writers keep a last few and wait for nobody.
        self._subscribe(topics.EPISODE, self._board.on_episode)
        for topic in _NEWS:
            self._subscribe(topic, self._board.on_news)
        self._subscribe(dataclasses.replace(topics.STATUS, reliable=False), self._board.on_status)
        self._subscribe(dataclasses.replace(topics.DIAGNOSTICS, reliable=False), self._board.on_diagnostics)
        self._node.create_timer(_DISCOVERY_S, self._find_cameras)

    def _subscribe(self, topic: Topic, take: Callable[[Any, float], None], raw: bool = False) -> None:
        def deliver(message: Any) -> None:
            with self._lock:
                take(message, time.monotonic())

        self._node.create_subscription(topic.type, topic.name, deliver, topic.qos, raw=raw)

    def _find_cameras(self) -> None:
        pattern = re.compile(f"{self.namespace}/{topics.image_policy('([^/]+)').name}")
        found = [
            match[1]
            for name, _ in self._node.get_topic_names_and_types()
            if (match := pattern.fullmatch(name)) and self._node.count_publishers(name)
        ]
        for camera in set(found) - self._cameras:
            self._cameras.add(camera)
            take = functools.partial(self._board.on_frame, camera)
            self._subscribe(topics.image_policy(camera).newest(), take, raw=True)
        self._board.advertised_cameras = found


def _absolute(namespace: str) -> str:
    if not (name := namespace.lstrip("/")):
        raise KemoError("the namespace is empty")
    try:
        validate_namespace(f"/{name}")
    except InvalidNamespaceException as error:
        raise KemoError(f"{namespace!r:.80} is no ROS namespace; use letters, digits, _ and /") from error
    return f"/{name}"
