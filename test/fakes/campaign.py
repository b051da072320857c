"""Faults to inject into a running graph, in a seeded order."""

import copy
import os
import signal
import subprocess
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from fakes.graph import topics
from fakes.watch import Watch

from kemo_ros.control.episode import Phase

_ECHOED = (
    *(topics.EPISODE, topics.ACTION_CHUNK, topics.MEMORY, topics.KEYFRAMES),
    *(topics.JOINT_COMMANDS, topics.JOINT_STATES),
)
_NOTICED_S = 1.6  # a node that is frozen for this long must stop the episode


class SteppedClock:
    """The wall clock of a graph that is started with its `environment`. The computer's own is left alone."""

    def __init__(self, folder):
        library, source = folder / "stepped_clock.so", Path(__file__).with_name("stepped_clock.cpp")
        subprocess.run(["g++", "-shared", "-fPIC", "-o", library, source], check=True)
        self._ahead_s = np.memmap(folder / "ahead_s", np.int64, "w+", shape=1)
        self.environment = {"LD_PRELOAD": str(library), "STEPPED_CLOCK": str(folder / "ahead_s")}

    def set(self, ahead_s):
        self._ahead_s[0] = ahead_s


class Campaign:
    """Each fault returns once the arms run again. With `cameras`, the rig is real and must be started."""

    def __init__(self, graph, rng, robot, cameras=None, clock=None):
        self._graph, self._rng, self._cameras, self._clock = graph, rng, cameras, clock
        self.watch, self.injected, self.missed = Watch(graph, robot), Counter(), Counter()
        self._reports = graph.listen(topics.DIAGNOSTICS)
        self._heard = {topic: graph.listen(topic, every=100 if topic.depth > 99 else 1) for topic in _ECHOED}
        self._echoes = {topic: graph.publisher(replace(topic, depth=1)) for topic in _ECHOED}
        self.kinds = ["kill", "terminate", "freeze", "echo", "rival", "nan"]
        self.kinds += ["camera"] * bool(cameras) + ["clock"] * bool(clock)
        self.resume()

    def inject(self, kind=None):
        kind = kind or str(self._rng.choice([*self.kinds, "kill", "freeze", "echo"]))
        getattr(self, kind)()
        self.injected[kind] += 1

    def resume(self):
        graph = self._graph

        def running():
            if self._cameras and graph.episode and graph.episode.phase != Phase.RUNNING:
                graph.ask("start")
                time.sleep(0.2)
            return graph.episode and graph.episode.phase == Phase.RUNNING

        graph.until(running)

    def kill(self, node=None, number=signal.SIGKILL):
        node, pid = self._pick(node)

        def act():
            os.kill(pid, number)
            self._graph.until(lambda: self._graph.nodes().get(node, pid) != pid)

        self._stopping(node, act)

    def terminate(self):
        self.kill(number=signal.SIGTERM)

    def freeze(self, node=None, duration_s=None):
        (node, pid), duration_s = self._pick(node), duration_s or self._rng.uniform(0.05, 2.5)

        def act():
            os.kill(pid, signal.SIGSTOP)
            time.sleep(duration_s)
            os.kill(pid, signal.SIGCONT)

        if duration_s > _NOTICED_S:
            self._stopping(node, act)
        else:
            act()
            time.sleep(0.4)
            self.resume()

    def echo(self):
        """Every kind of message again: the newest, and one from any earlier time or episode."""
        for topic, heard in self._heard.items():
            for message in (heard[-1], heard[self._rng.integers(len(heard))]) if heard else ():
                self._send(topic, message)
        time.sleep(0.3)
        self.resume()

    def rival(self):
        """A second commander, whose commands are fresh, near and within every limit."""

        def act():
            for _ in range(20):
                command = copy.deepcopy(self.watch.newest_command)
                command.header.frame_id = "rival"
                command.header.stamp.nanosec = min(command.header.stamp.nanosec + 10**7, 10**9 - 1)
                self._send(topics.JOINT_COMMANDS, command)
                time.sleep(0.01)

        self._graph.until(lambda: self.watch.newest_command)
        self._stopping("not from this graph's controller", act)

    def nan(self):
        chunks = self._heard[topics.ACTION_CHUNK]
        chunk = copy.deepcopy(self._graph.until(lambda: chunks and chunks[-1]))
        chunk.header.stamp = self._graph.until(lambda: self.watch.newest_command).header.stamp
        chunk.positions[self._rng.integers(len(chunk.positions))] = float("nan")
        self._send(topics.ACTION_CHUNK, chunk)
        time.sleep(0.3)
        self.resume()

    def camera(self):
        name, fault = self._rng.choice(self._cameras.names()), self._rng.choice(["frozen", "silent"])

        def act():
            self._cameras.change(name, fault=str(fault))
            time.sleep(_NOTICED_S)
            self._cameras.change(name, fault=None)

        self._stopping(name, act)

    def clock(self):
        self._clock.set(int(self._rng.choice([-3600, -2, 2, 3600])))
        chunks = self._heard[topics.ACTION_CHUNK]
        count = len(chunks)
        self._graph.until(lambda: self.resume() or len(chunks) > count + 2)

    def _pick(self, node):
        pids = self._graph.nodes()
        node = node or str(self._rng.choice(sorted(pids)))
        return node, pids[node]

    def _send(self, topic, message):
        self.watch.expect(topic, message)
        self._echoes[topic].publish(message)

    def _stopping(self, cause, act):
        """A fault that must stop the episode, with `cause` in the diagnostics. Real arms must then wait."""
        graph, before, count = self._graph, self._graph.episode, len(self._reports)
        act()
        graph.until(lambda: graph.episode.revision > before.revision)
        if self._cameras:
            graph.until(lambda: self.watch.all_well(graph.nodes()))
            time.sleep(0.3)
            self.missed["resumed_unasked"] += graph.episode.phase == Phase.RUNNING
        self.resume()

        def named():
            said = (it for report in self._reports[count:] for it in report.status if it.message != "ok")
            return any(cause in it.message or it.name.endswith(f"/{cause}") for it in said)

        if not named():
            time.sleep(1.5)  # a new node's first report may precede our subscription
        if not named():
            self.missed[f"{cause} was not named"] += 1
