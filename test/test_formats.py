"""Files as format 1 wrote them. Every later release must open these, so they are never written again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from kemo_ros.data.dataset import Dataset
from kemo_ros.data.frames import Frames
from kemo_ros.devices.drivers import calibration_path
from kemo_ros.devices.dynamixel.calibration import Calibration
from kemo_ros.devices.yam.gripper import GripperCalibration
from kemo_ros.evaluation.outcomes import open_results
from kemo_ros.labelling.labels_file import read_labels
from kemo_ros.robot import Robot
from kemo_ros.runtime.bundle import Bundle
from kemo_ros.runtime.policy import Observation, load_policy
from kemo_ros.training.config import TrainingConfig

SAMPLES = Path(__file__).parent / "formats" / "1"


def planned(folder):
    policy = load_policy(Bundle.load(folder), "onnxruntime-cpu")
    images = (np.arange(96 * 96 * 3) % 251).astype(np.uint8).reshape(1, 96, 96, 3)
    writer = policy.writer(np.asarray)
    writer.observe(0, images, np.zeros(2))
    writer.add(5, 255 - images, np.array([0.5, 1.0]))
    return policy.plan(
        Observation(np.array([0.1, 0.9]), images, "pick"), writer.recall, np.random.default_rng(0)
    )


def test_a_bundle_plans_what_it_did():
    plan, expected = planned(SAMPLES / "bundle"), json.loads((SAMPLES / "plan.json").read_text())
    np.testing.assert_allclose(plan.positions, expected["positions"], atol=1e-3)
    np.testing.assert_allclose(plan.attention, expected["attention"], atol=1e-3)


def test_a_robot_file_and_its_calibrations():
    robot = Robot.load(path := SAMPLES / "rig.yaml")
    (follower,), (leader,) = robot.followers, robot.leaders
    assert (robot.control_rate_hz, robot.joints[0].max_velocity, follower.gripper_force_n) == (200, 3, 40)
    assert robot.identities == {"top": "realsense:012345", "wrist": "uvc:/dev/v4l/by-path/wrist"}
    ends = GripperCalibration.load("follower", follower, calibration_path(path, "follower", "left"))
    assert (ends.closed_rad, ends.open_rad) == (6.5, -0.1)
    joints = Calibration.load("leader", calibration_path(path, "leader", "left"), leader, robot.joints).joints
    assert [joint.zero_ticks for joint in joints] == [2000, 2010, 2020, 2030, 2040, 2050, 2060]
    assert (joints[1].reversed, joints[-1].travel_ticks) == (True, -700)


def test_a_dataset_and_its_labels():
    dataset = Dataset(SAMPLES / "dataset")
    (episode,) = dataset.episodes
    assert (episode.instruction, dataset.joint_names, dataset.rate_hz) == ("pick", ("turn", "gripper"), 30)
    np.testing.assert_array_equal(dataset.joints(episode), np.arange(20).reshape(10, 2))
    with Frames(dataset, episode) as frames:
        assert frames.raw(7)[0].mean() == pytest.approx(140, abs=3)
    assert read_labels(SAMPLES / "labels.txt", dataset, "auto") == {0: [2, 7]}


def test_a_training_file():
    config = TrainingConfig.read(SAMPLES / "training.yaml").over_preset()
    assert (config.policy, config.memory.method().slots, config.schedule.learning_rate) == (
        "pi05",
        12,
        2.5e-5,
    )


def test_results(tmp_path):
    with open_results(shutil.copytree(SAMPLES / "report", tmp_path / "report")) as results:
        outcomes = list(results.outcomes.values())
    assert [(it.setup.task, it.seed) for it in outcomes] == [("box-refill", 0), ("box-refill", 1)]
