"""Nodes that will not end."""

import subprocess
import sys
from contextlib import ExitStack

import pytest

from kemo_ros.nodes import launcher

STUCK_IN_DDS = """
import ctypes, sys
from kemo_ros.errors import KemoError
from kemo_ros.nodes import environment, main
environment.prepare_ros()
from kemo_ros.nodes.supervisor import NODE

def serve(node):
    raise {}("the cause")

NODE.serve, NODE.destroy_node = serve, lambda _: ctypes.PyDLL(None).pause()  # with the interpreter lock
sys.exit(main.main("supervisor"))
"""
ON_CTRL_C = """
import os, signal, time
signal.signal(signal.SIGINT, lambda *_: {})
print(flush=True)
time.sleep(60)
"""


@pytest.mark.parametrize(("error", "exit_code"), [("KemoError", 2), ("RuntimeError", 1)])
def test_a_node_stuck_in_closing_dds_still_ends_with_its_message_and_its_code(error, exit_code):
    pytest.importorskip("rclpy")
    command = [sys.executable, "-c", STUCK_IN_DDS.format(error)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr.endswith(": the cause\n")) == (exit_code, True), done.stderr


def test_the_launcher_names_nodes_that_crash_or_hang_on_the_way_out(monkeypatch, capsys):
    monkeypatch.setattr(launcher, "SHUTDOWN_S", 1)
    with ExitStack() as stack:
        nodes = {}
        for name, reaction in {"tidy": "os._exit(0)", "crashing": "os._exit(3)", "hanging": "None"}.items():
            command = [sys.executable, "-c", ON_CTRL_C.format(reaction)]
            nodes[name] = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            nodes[name].stdout.readline()
        launcher._stop(nodes, [])
    assert capsys.readouterr().err.splitlines() == [
        "kemo: the crashing node ended with code 3",
        "kemo: the hanging node did not end in 1 s, and was killed",
    ]
