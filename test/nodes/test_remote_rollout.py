"""The live graph as a client of a server in another process."""

import os
import signal
import subprocess

import numpy as np
import pytest
from fakes.graph import KEMO, Graph, topics
from fakes.serving import kemo_serve, stock_server

from kemo_ros.control.episode import Phase
from kemo_ros.robot import SIM_ROBOT, Robot

KEY = {"KEMO_API_KEY": "sesame-1234"}


def test_the_arms_hold_while_the_server_is_silent_and_a_new_one_gets_the_whole_memory():
    with (
        kemo_serve(environment=os.environ | KEY) as (server, url),
        Graph("rollout", "--server", url, environment=KEY) as graph,
    ):
        commands, chunks = graph.listen(topics.JOINT_COMMANDS), graph.listen(topics.ACTION_CHUNK)
        memory = graph.listen(topics.MEMORY)
        graph.until(lambda: memory and memory[-1].keyframe_ids)
        assert not memory[-1].arrays
        assert "keyframe_memory" not in graph.nodes()

        server.send_signal(signal.SIGSTOP)
        graph.until_episode(phase=Phase.STOPPED, problem="policy: the server has gone silent")
        count, remembered = len(commands), list(memory[-1].keyframe_ids)
        graph.until(lambda: len(commands) > count + 120)
        assert np.ptp([command.position for command in commands[count + 60 :]], axis=0).max() == 0

        server.kill()
        server.wait()
        count = len(chunks)
        with kemo_serve("--port", url.rpartition(":")[2], environment=os.environ | KEY):
            graph.until(lambda: len(chunks) > count)
            assert list(chunks[count].keyframe_ids)[: len(remembered)] == remembered
            assert sum(chunks[count].attention) == pytest.approx(1, abs=1e-3)
            graph.interrupt()
        assert "sesame" not in graph.log


def test_a_stock_server_drives_the_arms():
    requests, goal = [], Robot.load().home + 0.2 * np.eye(14)[0]

    def infer(request):
        requests.append(request)
        return {"actions": np.linspace(request["state"], goal, 50)}

    with stock_server(infer) as url, Graph("rollout", "--server", url, "--instruction", "wave") as graph:
        commands = graph.listen(topics.JOINT_COMMANDS)
        graph.until(lambda: commands and commands[-1].position[0] > goal[0] - 0.1)
        assert "overhead as cam_high" in graph.log
        graph.interrupt()
    assert (requests[-1]["prompt"], requests[-1]["images"]["cam_high"].shape) == ("wave", (3, 224, 224))


def test_a_server_that_does_not_fit_or_is_not_there_gets_one_message(tmp_path):
    def refusal(*arguments):
        run = subprocess.run([KEMO, "rollout", "--server", *arguments], capture_output=True, text=True)
        assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
        return run.stderr

    (other := tmp_path / "other.yaml").write_text(SIM_ROBOT.read_text().replace("name: sim", "name: other"))
    with kemo_serve() as (_, url):
        assert f"{url}: does not fit the robot 'other'" in refusal(url, "--robot", other)
    assert f"cannot connect to {url}" in refusal(url)
