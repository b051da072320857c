"""Recording, in simulation and on emulated hardware, through the real graph."""

import os
import signal

import numpy as np
import pyarrow.parquet as pq
import pytest
from fakes.camera_rig import CameraRig, frame_index, plain
from fakes.dynamixel import ALOHA, emulated_rig
from fakes.graph import Graph, topics

from kemo_ros.control.episode import Phase
from kemo_ros.data.dataset import Dataset
from kemo_ros.data.frames import Frames


def column(root, episode, name):
    return np.array(pq.read_table(Dataset(root).episodes[episode].table)[name].to_pylist())


def test_the_expert_leads_in_simulation_and_a_second_run_resumes(tmp_path):
    for index, instruction in enumerate(("1e3", "réessayer: <them> & 'all' 🤖")):
        with Graph("record", "--out", tmp_path, "--seconds", 2, "--instruction", instruction) as graph:
            (episode,) = graph.finish()
        assert (episode["index"], episode["frames"], episode["dropped_frames"]) == (index, 60, 0)
        assert Dataset(tmp_path).episodes[index].instruction == instruction
    states, actions = (column(tmp_path, 1, name) for name in ("observation.state", "action"))
    assert np.ptp(states[:, :6], axis=0).max() > 0.2
    assert np.abs(states - actions)[:, :6].max() < 0.15
    assert not np.allclose(states, column(tmp_path, 0, "observation.state"), atol=1e-3)


@pytest.fixture
def aloha(tmp_path):
    """Four arms on pseudo-terminals, and two cameras. Slow rates leave a busy computer room."""
    cameras = CameraRig(tmp_path / "cameras")
    entries = [
        cameras.add(name, kind, plain(count=256), 15)
        for name, kind in (("top", "uvc"), ("side", "realsense"))
    ]
    with emulated_rig(ALOHA, tmp_path, cameras=entries, step_rate_hz=15, control_rate_hz=50) as rig:
        rig.cameras, rig.out = cameras, tmp_path / "demos"
        rig.arguments = ("record", "--robot", rig.robot_file, "--out", rig.out, "--instruction", "wave")
        yield rig


def test_an_afternoon_on_an_aloha(aloha):
    leader, follower = aloha.leaders["left"], aloha.followers["left"]
    leader.positions = leader.park + np.eye(7)[0]
    with Graph(*aloha.arguments, environment=aloha.cameras.environment(), terminal=True) as graph:
        graph.until(lambda: "ready for episode 1" in graph.log)
        np.testing.assert_allclose([goal for _, goal in follower.goals] - follower.park, 0, atol=0.01)

        graph.insist("start")
        graph.until_episode(phase=Phase.RUNNING)
        ramp = [(stamp_ns, goal[0]) for stamp_ns, goal in follower.goals if 0.05 < goal[0] < 0.8]
        assert np.ptp([angle for _, angle in ramp]) / (ramp[-1][0] - ramp[0][0]) * 1e9 < 0.5
        leader.positions = leader.park + 0.5 * np.eye(7)[0]
        graph.until(lambda: abs(follower.positions[0] - 0.5) < 0.01)

        # Teleoperation and the episode both outlive an unplugged camera.
        aloha.cameras.unplug("top")
        graph.until(lambda: "camera_top" in graph.episode.problem)
        leader.positions = leader.park + 0.2 * np.eye(7)[0]
        graph.until(lambda: abs(follower.positions[0] - 0.2) < 0.01)
        aloha.cameras.plug("top")
        graph.until_episode(problem="")
        graph.press("q")
        graph.until(lambda: "save or discard the open episode first" in graph.log)
        graph.press(" ")
        graph.until_episode(index=1)
        assert "DROPPED (top: " in graph.log

        graph.insist("start")
        graph.until_episode(phase=Phase.RUNNING)
        graph.press("d")
        graph.until(lambda: "episode 2: discarded" in graph.log)
        graph.press("q")
        (episode,) = graph.finish()

    dataset = Dataset(aloha.out)
    assert [saved.length for saved in dataset.episodes] == [episode["frames"]]
    assert 0 < episode["dropped_frames"] < episode["frames"]
    assert column(aloha.out, 0, "action")[-1, 0] == pytest.approx(0.2, abs=0.01)
    with Frames(dataset, dataset.episodes[0]) as frames:
        assert (
            len({frame_index(frames.raw(index)[1]) for index in range(episode["frames"])})
            > episode["frames"] / 2
        )
    assert follower.holding


@pytest.mark.parametrize("node", ["controller", "supervisor"])
def test_a_frozen_node_holds_both_arms_until_the_user_starts_again(aloha, node):
    leader, follower = aloha.leaders["right"], aloha.followers["right"]
    with Graph(*aloha.arguments, environment=aloha.cameras.environment()) as graph:
        readings = graph.listen(topics.JOINT_STATES)
        graph.insist("start")
        graph.until_episode(phase=Phase.RUNNING)
        reports, pid = graph.listen(topics.STATUS), graph.nodes()[node]
        os.kill(pid, signal.SIGSTOP)
        graph.callback(lambda: pid in graph.nodes().values() and os.kill(pid, signal.SIGCONT))
        graph.until(lambda: "silent" in graph.episode.problem or any("silent" in r.problem for r in reports))
        leader.positions = leader.park + 0.4 * np.eye(7)[0]
        os.kill(pid, signal.SIGCONT)
        graph.until_episode(phase=Phase.STOPPED)
        count = len(readings)
        graph.until(lambda: len(readings) > count + 50)
        assert abs(follower.positions[0]) < 0.02
        assert all(arm.holding for arm in aloha.followers.values())
        assert graph.call("discard").success
        graph.insist("start")
        graph.until(lambda: abs(follower.positions[0] - 0.4) < 0.01)
        assert graph.interrupt() == []


def test_a_camera_that_will_not_open_ends_the_run_with_one_message(aloha):
    aloha.cameras.unplug("side")
    with Graph(*aloha.arguments, environment=aloha.cameras.environment()) as graph:
        assert graph.finish(exit_code=2) is None
        (message,) = (line for line in graph.log.splitlines() if line.startswith("kemo: "))
    assert "side" in message
    assert all(
        np.allclose(goal, arm.park, atol=0.01) for arm in aloha.followers.values() for _, goal in arm.goals
    )
