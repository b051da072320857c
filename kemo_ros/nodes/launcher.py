"""Starts the graph without `ros2 launch`, and leaves no process behind."""

import importlib.util
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import IO, Any

from kemo_ros.errors import KemoError
from kemo_ros.nodes.environment import node_environment
from kemo_ros.nodes.forks import Child, Order, Template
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
    os.environ |= node_environment(options.network)
    signals: list[int] = []
    with (
        closing(Template(progress)) as template,
        open_graph(options) as graph,
        _keys(graph.real and "reporter" in graph.nodes) as keys,
    ):
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda number, _: signals.append(number))
        children = template.fork([_order(graph, name, keys) for name in graph.nodes])
        processes = dict(zip(graph.nodes, children, strict=True))

        def restart(name: str) -> Child:
            with closing(Template(progress)) as fresh:
                (processes[name],) = fresh.fork([_order(graph, name, keys)])
            return processes[name]

        try:
            exit_code = _watch(graph, dict(processes), signals, restart)
            if exit_code not in (0, 128 + signal.SIGINT):
                claim_error(options.model_copy(update={"scratch": graph.scratch}))
        finally:
            _stop(processes, signals)
        # Saving or parking can still fail on the way out.
        late_error = any(process.poll() == USER_ERROR for process in processes.values())
        return USER_ERROR if late_error else exit_code, read_results(graph.scratch)


@contextmanager
def _keys(wanted: bool) -> Iterator[bool]:
    """Whether a terminal passes on each key as it is pressed. Piped input could move arms by accident."""
    import termios
    import tty

    if not (wanted and os.isatty(0) and _in_foreground()):
        yield False
        return
    before = termios.tcgetattr(0)
    tty.setcbreak(0)
    try:
        yield True
    finally:
        with suppress(termios.error):  # the terminal has gone
            termios.tcsetattr(0, termios.TCSAFLUSH, before)


def _in_foreground() -> bool:
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # not our controlling terminal, so no job control applies
        return True


def _order(graph: Graph, name: str, keys: bool) -> Order:
    arguments = [graph.nodes[name], "--ros-args", "-r", f"__node:={name}", "-r", f"__ns:={graph.namespace}"]
    arguments += ["--params-file", str(graph.parameters_file)]
    return Order(arguments, reads=keys and name == "reporter", reports=name == "reporter")


def _watch(
    graph: Graph, running: dict[str, Child], signals: list[int], restart: Callable[[str], Child]
) -> int:
    while running and not signals:
        time.sleep(_POLL_S)
        for name, process in list(running.items()):
            if (exit_code := process.poll()) is None:
                continue
            del running[name]
            if exit_code == USER_ERROR or (name == "reporter" and exit_code == 0):
                return exit_code
            _tell_end(name, exit_code)
            if not signals and graph.restarts(name, exit_code):
                running[name] = restart(name)
            elif graph.ends_with(name, exit_code):
                return 1
    return 128 + signals[0] if signals else 1


def _stop(processes: dict[str, Child], signals: list[int]) -> None:
    """One more Ctrl-C kills the nodes, which stops arms that are parking. They then hold."""
    running = {name: process for name, process in processes.items() if process.poll() is None}
    for process in running.values():
        process.send_signal(signal.SIGINT)
    time.sleep(_POLL_S)  # a wrapper such as `timeout` sends one signal twice
    signals.clear()
    deadline_s = time.monotonic() + SHUTDOWN_S
    while any(process.poll() is None for process in running.values()):
        time.sleep(_POLL_S)
        if signal.SIGINT in signals or time.monotonic() > deadline_s:
            for process in running.values():
                process.send_signal(signal.SIGKILL)
    if signal.SIGINT in signals:
        return
    for name, process in running.items():
        if (exit_code := process.poll()) == -signal.SIGKILL and time.monotonic() > deadline_s:
            print(f"kemo: the {name} node did not end in {SHUTDOWN_S:.0f} s, and was killed", file=sys.stderr)
        elif exit_code not in (0, USER_ERROR, -signal.SIGINT):
            _tell_end(name, exit_code)


def _tell_end(name: str, exit_code: int | None) -> None:
    print(f"kemo: the {name} node ended with code {exit_code}", file=sys.stderr)
