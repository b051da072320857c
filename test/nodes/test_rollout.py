"""The real multi-process graph, on the simulator."""

import shutil
import signal
import subprocess
import time
from pathlib import Path

import av
import numpy as np
import pytest
from fakes.graph import KEMO, Graph, topics

from kemo_ros.control.episode import Phase
from kemo_ros.data.dataset import Dataset
from kemo_ros.robot import SIM_ROBOT, Robot
from kemo_ros.runtime.bundle import shipped_model


def positions(messages):
    return np.array([message.position for message in messages])


def test_a_rollout_remembers_keyframes_finishes_stages_and_is_filmed_and_recorded(tmp_path):
    video, out = tmp_path / "run.mp4", tmp_path / "run"
    with Graph("rollout", "--seconds", 12, "--video", video, "--out", out) as graph:
        commands, events = graph.listen(topics.JOINT_COMMANDS), graph.listen(topics.EVENTS)
        chunks, reports = graph.listen(topics.ACTION_CHUNK), graph.listen(topics.DIAGNOSTICS)
        graph.until_episode(phase=Phase.RUNNING)
        nodes = graph.nodes()
        assert not any("libtorch" in Path(f"/proc/{pid}/maps").read_text() for pid in nodes.values())
        (episode,) = graph.finish()
        assert "the simulator" in graph.log
        assert "stage 1 of 6: cover left" in graph.log
        assert "keyframe 1 " in graph.log
    assert set(nodes) >= {"supervisor", "sim", "event_detector", "keyframe_memory", "policy", "controller"}
    assert {f"/{graph.namespace}/{name}" for name in nodes} <= {report.status[0].name for report in reports}
    keyframes = [event.step for event in events if event.accepted]
    assert episode["keyframes"] == len(keyframes) >= 3
    assert episode["stages"] >= 1
    assert [step for step in chunks[-1].keyframe_ids if step][:3] == keyframes[:3]  # 0: the opening frame
    assert sum(chunks[-1].attention) == pytest.approx(1, abs=1e-3)

    joints = Robot.load().joints
    assert (positions(commands) >= [joint.lower - 1e-6 for joint in joints]).all()
    assert (positions(commands) <= [joint.upper + 1e-6 for joint in joints]).all()
    times_s = np.maximum.accumulate(
        [m.header.stamp.sec % 10**6 + m.header.stamp.nanosec / 1e9 for m in commands]
    )
    allowed = np.outer(np.diff(times_s), [joint.max_velocity for joint in joints])
    assert (np.abs(np.diff(positions(commands), axis=0)) <= allowed + 1e-6).all()

    with av.open(str(video)) as file:
        assert file.streams.video[0].frames >= 350
    (saved,) = Dataset(out).episodes
    assert (saved.length, saved.instruction.partition(",")[0]) == (360, "cover the blocks from left to right")


def test_an_emergency_stop_latches_and_ctrl_c_leaves_nothing_behind():
    with Graph("rollout", "--episodes", 3) as graph:
        commands, memory = graph.listen(topics.JOINT_COMMANDS), graph.listen(topics.MEMORY)
        graph.until(lambda: memory and memory[-1].keyframe_ids)
        assert graph.call("estop").success
        count = len(commands)
        graph.until(lambda: len(commands) > count + 480)
        assert np.ptp(positions(commands[count + 240 :]), axis=0).max() == 0
        assert "latched" in graph.call("start").message

        first_id = graph.episode.id
        assert graph.call("reset").success
        graph.until_episode(id=first_id + 1, phase=Phase.RUNNING)
        assert not next(bank for bank in memory if bank.episode_id == first_id + 1).keyframe_ids

        second = subprocess.run(
            [KEMO, "rollout", "--namespace", graph.namespace], capture_output=True, text=True
        )
        assert (second.returncode, "already running" in second.stderr) == (2, True)
        assert len(graph.interrupt()) == 1


def test_nodes_listen_on_loopback_alone_and_end_with_a_killed_launcher():
    with Graph("rollout") as graph:
        graph.until_episode(phase=Phase.RUNNING)
        folders = [Path(f"/proc/{pid}/fd") for pid in graph.nodes().values()]
        ours = {link.readlink().name for folder in folders for link in folder.iterdir() if link.exists()}
        rows = [
            line.split()
            for kind in ("udp", "tcp")
            for line in Path(f"/proc/net/{kind}").read_text().splitlines()
        ]
        assert {row[1].partition(":")[0] for row in rows if f"socket:[{row[9]}]" in ours} == {"0100007F"}
        graph.process.send_signal(signal.SIGKILL)
        deadline_s = time.monotonic() + 30
        while graph.nodes():
            assert time.monotonic() < deadline_s
            time.sleep(0.1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--model", "absent"], "absent: does not exist"),
        (["--model", "damaged"], "weights.safetensors: is damaged"),
        (["--robot", "other.yaml"], "does not fit the robot 'other'"),
        (["--robot", "typo.yaml"], "typo.yaml: joints.0: unknown key 'uper'; did you mean 'upper'?"),
        (["--robot", str(SIM_ROBOT.with_name("yam.yaml"))], "name the model"),
        (["--robot", ""], "--robot: is empty"),
        (["--out", "~no-such-user/d"], "names no user's home"),
        (["--task", "cover_blocks"], "did you mean 'cover-blocks'"),
        (["--episodes", "0"], "episodes: Input should be greater than 0"),
        (["--video", "typo.yaml"], "already exists"),
    ],
)
def test_a_mistake_gets_one_message_before_any_node_starts(tmp_path, arguments, cause):
    shutil.copytree(shipped_model(), tmp_path / "damaged")
    (tmp_path / "damaged" / "weights.safetensors").write_bytes(b"")
    (tmp_path / "other.yaml").write_text(SIM_ROBOT.read_text().replace("name: sim", "name: other"))
    (tmp_path / "typo.yaml").write_text(SIM_ROBOT.read_text().replace("upper", "uper", 1))
    run = subprocess.run([KEMO, "rollout", *arguments], capture_output=True, text=True, cwd=tmp_path)
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert cause in run.stderr
