"""Rollouts on stand-in YAM arms, and on a stand-in ros2_control robot."""

import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import yaml
from fakes.graph import Graph, topics
from fakes.models import model_for
from fakes.yam import powered, yam_rollout
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from kemo_ros.control.episode import Phase
from kemo_ros.data.dataset import Dataset
from kemo_ros.nodes.topics import Topic
from kemo_ros.robot import SIM_ROBOT, Robot


@pytest.fixture
def yam(tmp_path):
    with yam_rollout(tmp_path) as rig:
        yield rig


def priorities(pid):
    """Of its threads; 0 is ordinary."""
    found = []
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(ProcessLookupError):
            found.append(os.sched_getparam(int(thread.name)).sched_priority)
    return found


def test_cameras_that_have_traded_places_since_training_are_refused(yam, tmp_path):
    identities = yam.robot.identities
    model = model_for("yam", tmp_path / "swapped", overhead=identities["left_wrist"])
    with Graph("rollout", "--robot", yam.robot_file, "--model", model, environment=yam.environment) as graph:
        graph.finish(exit_code=2)
        assert f"camera 'overhead', which is now {identities['overhead']}" in graph.log
    assert not any(arm.enables for arm in yam.followers.values())


def test_a_first_rollout_is_slow_can_be_taken_over_and_ends_parked(yam, tmp_path):
    arm, leader, out = yam.followers["left"], yam.leaders["left"], tmp_path / "run"
    leader.position[0] = 1.0
    with Graph(*yam.arguments, "--out", out, environment=yam.environment) as graph:
        commands = graph.listen(topics.JOINT_COMMANDS)
        graph.insist("start")
        graph.until(lambda: len(commands) > 330)
        assert "first run on this robot" in graph.log
        steps = np.abs(np.diff([command.position[:6] for command in commands[:330]], axis=0))
        assert 0 < steps.max() <= 0.25 * 3 * 3 / 60 + 1e-6  # a late tick spans up to three periods

        assert graph.call("takeover").success
        count = len(commands)
        graph.until(lambda: len(commands) > count + 40)
        held_rad = commands[-1].position[0]
        leader.position[0] += 0.2
        graph.until(lambda: abs(arm.position[0] - held_rad - 0.2) < 0.01)
        assert graph.call("takeover").success
        count = len(commands)
        graph.until(lambda: len(commands) > count + 30)
        assert graph.call("save").success
        graph.until_episode(index=1)

        # No node may keep a core from a driver, and one that is ending keeps it from nobody.
        nodes = graph.nodes()
        highest = max(max(priorities(pid)) for pid in nodes.values())
        for role in ("follower", "leader") if highest else ():  # real-time priority may not be allowed
            assert min(priorities(yam.driver_state(role)["pid"])) > highest
        graph.process.send_signal(signal.SIGINT)
        graph.until(lambda: "parking;" in graph.log)
        assert not any(priorities(nodes["arms"]))
        graph.finish(130)

    dataset = Dataset(out)
    marks = dataset.column(dataset.episodes[0], "takeover").to_pylist()
    assert (marks[0], any(marks), marks[-1]) == (False, True, False)
    assert yam.driver_state("follower") is None
    np.testing.assert_allclose(arm.position[:6], 0, atol=0.05)
    assert len(list(yam.robot_file.with_suffix(".calibration").glob("tried_models/*"))) == 1


def test_a_fault_in_one_arm_holds_the_other_a_reset_recovers_and_a_latched_stop_does_not_park(yam):
    left, right = yam.followers.values()
    with Graph(*yam.arguments, environment=yam.environment) as graph:
        graph.insist("home")
        graph.until(lambda: right.position[1] > 0.3)
        left.overheated = 3
        graph.until(lambda: "motor" in graph.episode.problem and graph.episode.phase == Phase.WAITING)
        held = right.target.copy()
        assert not graph.call("start").success
        assert powered(right)

        left.overheated = 0
        assert graph.call("reset").success
        graph.until_episode(problem="")
        np.testing.assert_allclose(right.target, held, atol=0.01)
        assert graph.call("estop").success
        graph.interrupt()
        assert "not parked: the emergency stop is latched" in graph.log
    assert yam.driver_state("follower", "right")
    np.testing.assert_allclose(right.target, held, atol=0.01)


def test_a_ros2_control_robot_and_a_ros_camera_are_driven_through_their_own_topics(tmp_path):
    settings = yaml.safe_load(SIM_ROBOT.with_name("ros2_control.yaml").read_text())
    sim = yaml.safe_load(SIM_ROBOT.read_text())
    names = [joint["name"] for joint in sim["joints"]]
    arm, grippers, root = [n for n in names if "gripper" not in n], names[6::7], f"/theirs_{time.time_ns()}"
    common = {"driver": "ros2_control", "state_topic": f"{root}/joint_states"}
    settings |= {
        "joints": sim["joints"],
        "control_rate_hz": 60,
        "followers": [
            common | {"name": "arms", "controller": f"{root}/arms", "joints": arm},
            common
            | {"name": "hands", "controller": f"{root}/hands", "kind": "forward", "joints": grippers}
            | {"names": {"left_gripper": "finger"}, "openings": {name: [0.8, 0.0] for name in grippers}},
        ],
        "cameras": [
            {"name": name, "driver": "topic", "topic": f"{root}/{name}", "width_px": 8, "height_px": 6}
            for name in Robot.load().camera_names
        ],
    }
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump(settings))
    state = dict(zip(arm, np.delete(Robot.load().home, [6, 13]) + 0.1, strict=True))
    state |= {"right_gripper": 0.8, "finger": 0.2, "someone_elses": 1.0}
    model = model_for(settings["name"], tmp_path / "model")

    with Graph("rollout", "--robot", tmp_path / "rig.yaml", "--model", model) as graph:
        trajectories = graph.listen(Topic(f"{root}/arms/joint_trajectory", JointTrajectory, 100))
        forwards = graph.listen(Topic(f"{root}/hands/commands", Float64MultiArray, 100))
        ours, frames = graph.listen(topics.JOINT_STATES), graph.listen(topics.image_raw("overhead"))
        joints = graph.publisher(Topic(f"{root}/joint_states", JointState, 10))
        cameras = [graph.publisher(Topic(camera["topic"], Image, 5)) for camera in settings["cameras"]]

        def be_the_robot(ended):
            for count in range(10**6):
                if ended.wait(1 / 35):
                    return
                if trajectories:
                    state.update(
                        zip(trajectories[-1].joint_names, trajectories[-1].points[0].positions, strict=True)
                    )
                joints.publish(JointState(name=list(state), position=list(map(float, state.values()))))
                image = Image(
                    width=8, height=6, step=24, encoding="bgr8", data=bytes([200, count % 256, 10] * 48)
                )
                image.header.stamp = graph.node.get_clock().now().to_msg()
                for camera in cameras:
                    camera.publish(image)

        thread = threading.Thread(target=be_the_robot, args=(ended := threading.Event(),))
        thread.start()
        graph.callback(thread.join)
        graph.callback(ended.set)
        graph.until(lambda: ours and frames)
        assert not trajectories
        graph.insist("home")
        graph.until(lambda: abs(state["left_joint1"] - Robot.load().home[0]) < 1e-3)

        with Graph("rollout", "--robot", tmp_path / "rig.yaml", "--model", model) as second:
            second.finish(exit_code=2)
            assert f"another graph already commands {root}/arms/joint_trajectory" in second.log
        graph.publisher(Topic(f"{root}/hands/commands", Float64MultiArray, 1))
        graph.until(lambda: f"/probe also publishes on {root}/hands/commands" in graph.episode.problem)
        graph.interrupt()

    np.testing.assert_allclose(ours[0].position[6::7], [0.75, 0.0], atol=1e-9)
    np.testing.assert_allclose(forwards[-1].data, [0.2, 0.8], atol=1e-9)
    assert list(frames[0].data[:3:2]) == [10, 200]
    first = trajectories[0]
    assert (first.joint_names, first.header.stamp.sec, len(first.points)) == (arm, 0, 1)
    assert first.points[0].time_from_start.nanosec > 0
    np.testing.assert_allclose(first.points[0].positions, np.delete(ours[0].position, [6, 13]), atol=0.03)
