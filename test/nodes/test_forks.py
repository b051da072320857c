import os
import subprocess
import sys

import pytest

from kemo_ros.nodes.environment import node_environment

pytest.importorskip("rclpy")


def test_the_process_that_nodes_are_forked_from_has_one_thread():
    code = "import os, kemo_ros.nodes.forks as forks; forks.prepare(); print(*os.listdir('/proc/self/task'))"
    threads = subprocess.check_output([sys.executable, "-c", code], env=os.environ | node_environment(False))
    assert len(threads.split()) == 1
