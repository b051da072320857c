"""Starts the graph without `ros2 launch`, and leaves no process behind."""

import importlib.util
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from kemo_ros.errors import KemoError
from kemo_ros.nodes.graph import SHUTDOWN_S, USER_ERROR, Graph, open_graph
from kemo_ros.nodes.options import Options
from kemo_ros.nodes.scratch import claim_error, read_results

_POLL_S = 0.05


def launch(options: Options, progress: IO[str]) -> tuple[int, list[dict[str, Any]]]:
    """Run to the end, and return the exit code and each finished episode's result."""
    if not importlib.util.find_spec("rclpy"):
        raise KemoError(
            "the live graph needs ROS 2 Jazzy, which pip installs only on Linux x86_64; use colcon"
        )
    signals: list[int] = []
    with open_graph(options) as graph, _keys(graph.real) as keys:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda number, _: signals.append(number))
        processes: dict[str, subprocess.Popen[bytes]] = {}
        try:
            for name in graph.nodes:
                streams = (keys, progress) if name == "reporter" else (subprocess.DEVNULL, sys.stderr)
                processes[name] = _start(graph, name, *streams)
            exit_code = _watch(graph, dict(processes), signals)
            if exit_code not in (0, 128 + signal.SIGINT):
                claim_error(options.model_copy(update={"scratch": graph.scratch}))
        finally:
            _stop(processes, signals)
        # Saving or parking can still fail on the way out.
        late_error = any(process.returncode == USER_ERROR for process in processes.values())
        return USER_ERROR if late_error else exit_code, read_results(graph.scratch)


@contextmanager
def _keys(wanted: bool) -> Iterator[int]:
    """The terminal, passing on each key as it is pressed. Piped input could move arms by accident."""
    import termios
    import tty

    if not (wanted and os.isatty(0) and _in_foreground()):
        yield subprocess.DEVNULL
        return
    before = termios.tcgetattr(0)
    tty.setcbreak(0)
    try:
        yield 0
    finally:
        with suppress(termios.error):  # the terminal has gone
            termios.tcsetattr(0, termios.TCSAFLUSH, before)


def _in_foreground() -> bool:
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # not our controlling terminal, so no job control applies
        return True


def _start(graph: Graph, name: str, stdin: int, stdout: IO[str]) -> subprocess.Popen[bytes]:
    # -P keeps the working folder off the path: it may hold a source tree with no messages built.
    command = [sys.executable, "-P", "-m", "kemo_ros.nodes.main", graph.nodes[name], "--ros-args"]
    command += ["-r", f"__node:={name}", "-r", f"__ns:={graph.namespace}"]
    command += ["--params-file", str(graph.parameters_file)]
    # In its own session, Ctrl-C reaches a node only through us, and so only once.
    environment = os.environ | graph.environment
    # Blocked until the node's `main`, or an early one would give a traceback from inside Python's start-up.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return subprocess.Popen(command, stdin=stdin, stdout=stdout, env=environment, start_new_session=True)
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


def _watch(graph: Graph, running: dict[str, subprocess.Popen[bytes]], signals: list[int]) -> int:
    while running and not signals:
        time.sleep(_POLL_S)
        for name in [name for name, process in running.items() if process.poll() is not None]:
            exit_code = running.pop(name).returncode
            if exit_code == USER_ERROR or (name == "reporter" and exit_code == 0):
                return exit_code
            print(f"kemo: the {name} node ended with code {exit_code}", file=sys.stderr)
            if graph.ends_with(name, exit_code):
                return 1
    return 128 + signals[0] if signals else 1


def _stop(processes: dict[str, subprocess.Popen[bytes]], signals: list[int]) -> None:
    """One more Ctrl-C kills the nodes, which stops arms that are parking. They then hold."""
    for process in processes.values():
        process.send_signal(signal.SIGINT)
    time.sleep(_POLL_S)  # a wrapper such as `timeout` sends one signal twice
    signals.clear()
    deadline_s = time.monotonic() + SHUTDOWN_S
    while any(process.poll() is None for process in processes.values()):
        time.sleep(_POLL_S)
        if signal.SIGINT in signals or time.monotonic() > deadline_s:
            for process in processes.values():
                process.kill()
