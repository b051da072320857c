"""Kills a node that has hung, so that its launcher starts it again."""

import logging
import os
import re
import signal
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

# These may be waiting for a disk, with frames that a kill would lose.
_SPARED = ("recorder", "video")
_log = logging.getLogger(__name__)


class Hangs:
    """Patience is counted in the caller's own checks, so a stall of the whole computer kills nothing."""

    def __init__(self, nodes: Collection[str], launcher_pid: int | None, patience: int) -> None:
        self._nodes, self._launcher_pid, self._patience = {*nodes} - {*_SPARED}, launcher_pid, patience
        self._heard: dict[str, tuple[int, int]] = {}  # each one's process, and the checks since

    def hear(self, node: str, pid: int) -> None:
        if node in self._nodes:
            self._heard[node] = (pid, 0)

    def check(self) -> None:
        for node, (pid, checks) in list(self._heard.items()):
            self._heard[node] = (pid, checks + 1)
            if checks == self._patience:
                with suppress(OSError):  # it has ended, and its successor is still starting
                    self._kill(node, pid)

    def _kill(self, node: str, pid: int) -> None:
        (parent,) = re.findall(r"PPid:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
        if int(parent) == self._launcher_pid:
            _log.warning("the %s node has hung, and is killed", node)
            os.kill(pid, signal.SIGKILL)
