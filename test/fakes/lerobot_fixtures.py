"""LeRobot's own loaders, in the environment that `make lerobot` installs."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from fakes.episodes import assert_episode

FAKES = Path(__file__).parent


@pytest.fixture(scope="session")
def lerobot_environment(tmp_path_factory):
    """LeRobot's interpreter, and the variables to start it with."""
    if "KEMO_LEROBOT_PYTHON" not in os.environ:
        pytest.skip("KEMO_LEROBOT_PYTHON does not name the interpreter that `make lerobot` installs")
    ours = ("LD_LIBRARY_PATH", "PYTHONPATH", "_ROS_WHEELS_BOOTSTRAP_COMPLETE")
    variables = {name: value for name, value in os.environ.items() if name not in ours}
    variables |= {
        "HF_HOME": str(tmp_path_factory.mktemp("hf")),
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",
    }
    return os.environ["KEMO_LEROBOT_PYTHON"], variables


class LeRobot:
    """LeRobot's own loader, kept running because it takes seconds to import."""

    def __init__(self, environment, folder):
        self._environment, self._answer, self._process = environment, folder / "answer.npz", None

    def load(self, root, indices=None):
        """Every item, or those at `indices`, stacked by key."""
        if not self._process:
            python, variables = self._environment
            command = [python, "-P", FAKES / "lerobot_loader.py"]
            self._process = subprocess.Popen(
                command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
        print(json.dumps([str(root), indices, str(self._answer)]), file=self._process.stdin, flush=True)
        if self._process.stdout.readline() != "done\n":
            self.close()
            pytest.fail(f"LeRobot could not load {root}")
        with np.load(self._answer) as answer:
            return dict(answer)

    def read_back(self, root):
        """As `fakes.episodes.read_back`."""
        items, numbers = self.load(root), []
        cameras = ("observation.images.overhead", "observation.images.left_wrist")
        images = np.stack([items[key] for key in cameras], axis=1).transpose(0, 1, 3, 4, 2)
        assert items["index"].tolist() == list(range(items["num_frames"]))
        assert set(items["episode_index"]) == set(range(items["num_episodes"]))
        for episode in range(items["num_episodes"]):
            own = items["episode_index"] == episode
            (instruction,) = set(items["task"][own])
            keys = ("observation.state", "action", "capture_time_ns", "takeover")
            numbers.append(
                assert_episode(instruction, *(items[key][own].tolist() for key in keys), images[own])
            )
        return numbers

    def close(self):
        if self._process:
            self._process.communicate()
        self._process = None


@pytest.fixture(scope="session")
def lerobot(lerobot_environment, tmp_path_factory):
    loader = LeRobot(lerobot_environment, tmp_path_factory.mktemp("lerobot"))
    yield loader
    loader.close()


@pytest.fixture(scope="session")
def lerobot_v2(lerobot_environment, tmp_path_factory):
    """The last release that reads v2.1."""
    python, variables = lerobot_environment
    variables = variables | {"PYTHONPATH": str(Path(python).parent.parent / "v2.1")}
    loader = LeRobot((python, variables), tmp_path_factory.mktemp("lerobot"))
    yield loader
    loader.close()
