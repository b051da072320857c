"""Runs a `kemo` command as a user would, and watches its topics from a node of our own."""

import itertools
import json
import os
import pty
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from kemo_ros.nodes.environment import prepare_ros

prepare_ros()
rclpy = pytest.importorskip("rclpy")

from rclpy.experimental import EventsExecutor  # noqa: E402
from std_srvs.srv import Trigger  # noqa: E402

from kemo_ros.nodes import topics  # noqa: E402

KEMO = str(Path(sys.executable).with_name("kemo"))
PATIENCE_S = 60


class Probe(ExitStack):
    def __init__(self, namespace):
        super().__init__()
        context = rclpy.Context()
        rclpy.init(context=context, args=[])
        self.callback(context.shutdown)
        self.node = rclpy.create_node("probe", namespace=namespace, context=context)
        self.callback(self.node.destroy_node)
        self._executor, self._ended = EventsExecutor(context=context), threading.Event()
        self._executor.add_node(self.node)
        self.callback(self._executor.shutdown)  # or it keeps the node, and so a DDS participant, for good
        thread = threading.Thread(target=self._spin)
        thread.start()
        self.callback(thread.join)
        self.callback(self._ended.set)

    def _spin(self):
        while not self._ended.is_set():
            self._executor.spin_once(0.05)

    def on(self, topic, callback):
        self.node.create_subscription(topic.type, topic.name, lambda m: callback(m), topic.qos)  # noqa: PLW0108

    def listen(self, topic, every=1):
        """A list that fills with the topic's messages, or with one in `every`."""
        messages, counter = [], itertools.count()
        self.on(topic, lambda message: next(counter) % every or messages.append(message))
        return messages

    def publisher(self, topic):
        return self.node.create_publisher(topic.type, topic.name, topic.qos)


class Graph(Probe):
    """With `terminal`, its input is a pseudo-terminal that `press` types into."""

    def __init__(self, *arguments, environment=None, terminal=False):
        self.namespace = f"test_{secrets.token_hex(4)}"
        super().__init__(self.namespace)
        self.episode = None
        self.on(topics.EPISODE, self._take_episode)
        self._clients = {name: self.node.create_client(Trigger, name) for name in topics.SERVICES}
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._out, self._err = folder / "out", folder / "err"
        self._keyboard, stdin = pty.openpty() if terminal else (None, subprocess.DEVNULL)
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                [KEMO, *map(str, arguments), "--json", "--namespace", self.namespace],
                stdin=stdin,
                stdout=out,
                stderr=err,
                env=os.environ | (environment or {}),
            )
        if terminal:
            os.close(stdin)
            self.callback(os.close, self._keyboard)
        self.callback(self._end)

    @property
    def log(self):
        return self._err.read_text()

    def _take_episode(self, episode):
        if not self.episode or episode.revision >= self.episode.revision:  # a test may send old ones again
            self.episode = episode

    def until(self, condition, timeout_s=PATIENCE_S):
        deadline_s = time.monotonic() + timeout_s
        while not (result := condition()):
            assert self.process.poll() is None or condition(), f"the graph ended:\n{self.log}"
            assert "Traceback" not in self.log, self.log
            assert time.monotonic() < deadline_s, f"it never happened:\n{self.episode}\n{self.log}"
            time.sleep(0.02)
        return result

    def until_episode(self, **fields):
        self.until(lambda: self.episode and all(getattr(self.episode, k) == v for k, v in fields.items()))

    def call(self, service):
        client = self._clients[service]
        self.until(client.service_is_ready)
        answer = self.ask(service)
        self.until(answer.done)
        return answer.result()

    def ask(self, service):
        """Without waiting: a supervisor that has just been killed never answers."""
        return self._clients[service].call_async(Trigger.Request())

    def insist(self, service):
        """Ask until it is granted, as a user would while the graph starts."""
        self.until(lambda: self.call(service).success)

    def press(self, keys):
        os.write(self._keyboard, keys.encode())

    def nodes(self):
        """Process ids by node name, found without the launcher's help."""
        found = {}
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            try:
                words = path.read_text().split("\0")
            except OSError:
                continue
            if f"__ns:=/{self.namespace}" in words:
                name = next(word for word in words if word.startswith("__node:="))
                found[name.removeprefix("__node:=")] = int(path.parent.name)
        return found

    def finish(self, exit_code=0, timeout_s=4 * PATIENCE_S):
        """Wait for the end, and return the episodes that it printed."""
        assert self.process.wait(timeout_s) == exit_code, self.log
        assert not self.nodes()
        assert "Traceback" not in self.log, self.log
        return json.loads(text)["episodes"] if (text := self._out.read_text()) else None

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.finish(130)

    def _end(self):
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(PATIENCE_S)
        finally:
            if "PYTEST_CURRENT_TEST" in os.environ:  # shown if the test fails, even after the graph's end
                print(self.log, file=sys.stderr)
            for pid in self.nodes().values():  # only after a failure, which they must not outlast
                os.kill(pid, signal.SIGKILL)
