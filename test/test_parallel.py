import itertools
import math
import os
import subprocess
import sys

import pytest

from kemo_ros.errors import FileError, KemoError
from kemo_ros.files import require_unused
from kemo_ros.parallel import run_all

KILLED_PARENT = """
import os, signal, time
from kemo_ros.parallel import run_all
for _ in run_all(time.sleep, [0, 600, 600], "jobs", 2):
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize("workers", [1, 2])
def test_results_come_in_order_without_queueing_every_job(workers):
    results = run_all(math.isqrt, range(10**9), "jobs", workers)
    assert list(itertools.islice(results, 30)) == [math.isqrt(number) for number in range(30)]


def test_a_workers_error_reaches_the_caller_whole(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(FileError, match=f"^{tmp_path}: already exists"):
        list(run_all(require_unused, [tmp_path / "new", tmp_path], "jobs", 2))


def test_a_dead_worker_is_one_message():
    with pytest.raises(KemoError, match="a worker process died"):
        list(run_all(os._exit, [1, 1], "jobs", 2))


def test_workers_end_with_a_killed_parent():
    # They share its pipes, so this returns only once they have gone.
    result = subprocess.run(
        [sys.executable, "-c", KILLED_PARENT], capture_output=True, timeout=120, check=False
    )
    assert result.returncode == -9
