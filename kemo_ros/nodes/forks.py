"""Starts nodes as forks of one process that has done the imports they share.

That process then ends, and the launcher adopts the nodes: it is their parent, as `ros2 launch` would be.
"""

import ctypes
import gc
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from kemo_ros.errors import KemoError
from kemo_ros.nodes import main
from kemo_ros.nodes.environment import prepare_ros

# -P keeps the working folder off the path: it may hold a source tree with no messages built.
_PYTHON = (sys.executable, "-P", "-m")
_ROOM = " " * 512  # in the command line, for each fork to write its own
_PR_SET_CHILD_SUBREAPER = 36


class Order(NamedTuple):
    arguments: Sequence[str]  # of `nodes.main`
    reads: bool  # the launcher's standard input; if not, nothing
    reports: bool  # its standard output goes to `progress`; if not, to standard error


class Child:
    """An adopted process."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._exit_code: int | None = None

    def poll(self) -> int | None:
        """Its exit code, once it has ended."""
        if self._exit_code is None:
            ended, status = os.waitpid(self._pid, os.WNOHANG)
            self._exit_code = os.waitstatus_to_exitcode(status) if ended else None
        return self._exit_code

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            os.kill(self._pid, number)


class Template:
    """It imports while the launcher does its checks, and serves one call of `fork`."""

    def __init__(self, progress: IO[str]) -> None:
        self._link, theirs = socket.socketpair()
        # Blocked until a node's `main`, or an early one would give a traceback.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._process = subprocess.Popen(
                [*_PYTHON, __name__, str(theirs.fileno()), _ROOM],
                stdout=progress,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        finally:
            theirs.close()
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])

    def fork(self, orders: Sequence[Order]) -> list[Child]:
        with _adopting():
            try:
                self._link.sendall(json.dumps(orders).encode())
                self._link.shutdown(socket.SHUT_WR)
                pids = _receive(self._link)
            except ConnectionError:
                pids = b""
            exit_code = self._process.wait()
        if not pids:
            raise KemoError(f"the nodes could not start: their process ended with code {exit_code}")
        return [Child(pid) for pid in json.loads(pids)]

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._link.close()


@contextmanager
def _adopting() -> Iterator[None]:
    """Only for a moment: an arm's driver must be able to outlive its node without becoming our zombie."""
    prctl = ctypes.CDLL(None, use_errno=True).prctl
    if prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1)):
        raise KemoError(f"cannot adopt the nodes: {os.strerror(ctypes.get_errno())}; use ros2 launch")
    try:
        yield
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0))


def _receive(link: socket.socket) -> bytes:
    with link.makefile("rb") as stream:
        return stream.read()


def _show_as(command: Sequence[str]) -> None:
    """Overwrite the command line, so that `ps` tells the nodes apart."""
    size = len(Path("/proc/self/cmdline").read_bytes())
    first_argument = ctypes.c_void_p.in_dll(ctypes.CDLL(None), "program_invocation_name")
    ctypes.memmove(first_argument, os.fsencode("\0".join(command))[: size - 1].ljust(size, b"\0"), size)


def _become(order: Order, template_pid: int) -> int:
    while os.getppid() == template_pid:  # a node ends if the launcher is not its parent
        time.sleep(0.002)
    os.setsid()  # so that Ctrl-C reaches a node only through the launcher, and so only once
    if not order.reads:
        with Path(os.devnull).open() as nothing:
            os.dup2(nothing.fileno(), 0)
    if not order.reports:
        os.dup2(2, 1)
    sys.argv[1:] = order.arguments
    _show_as([*_PYTHON, main.__name__, *order.arguments])
    return main.main(order.arguments[0])


def prepare() -> None:
    """Nothing here may start a thread. Importing rclpy starts two for tracing, and a fork then crashes."""
    prepare_ros()
    # The last is what the first message sent would import.
    for name in ("kemo_ros.nodes.run", "kemo_ros.nodes.convert", "rosidl_generator_py"):
        importlib.import_module(name)
    from kemo_ros.nodes.options import Options
    from kemo_ros.robot import Robot
    from kemo_ros.serving.metadata import Metadata

    for settings in (Options, Robot, Metadata):
        settings.model_rebuild()  # their validators are otherwise built on first use


def _serve(link: socket.socket) -> int:
    """Returns in each fork too, with its node's exit code."""
    gc.disable()  # imports make little garbage, and a collection in a fork would copy every page it walks
    prepare()
    gc.freeze()
    gc.enable()
    pids, template_pid = [], os.getpid()
    for order in json.loads(_receive(link) or "[]"):
        if not (pid := os.fork()):
            link.close()
            return _become(Order(*order), template_pid)
        pids.append(pid)
    if pids:
        link.sendall(json.dumps(pids).encode())
    os._exit(0)  # the launcher is waiting, and there is nothing to tidy


if __name__ == "__main__":
    sys.exit(_serve(socket.socket(fileno=int(sys.argv[1]))))
