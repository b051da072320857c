import numpy as np
import pytest

from kemo_ros.errors import FileError, KemoError
from kemo_ros.robot import SIM_ROBOT, Robot, by_name


def test_the_default_robot_is_the_simulator():
    robot = Robot.load()
    assert robot.simulated
    assert robot.camera_names == ("overhead", "left_wrist", "right_wrist")
    assert robot.home[:7].tolist() == [0.576, 1.443, 1.239, -1.366, 0.0, 0.576, 1.0]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            "max_velocity: 4",
            "max_velocty: 4",
            "joints.6: unknown key 'max_velocty'; did you mean 'max_velocity'?",
        ),
        ("max_velocity: 4, ", "", "joints.6.max_velocity: Field required"),
        ("max_velocity: 4", "max_velocity: true", "joints.6.max_velocity: Input should be a valid number"),
        ("max_velocity: 4", "max_velocity: 0", "greater than 0"),
        ("upper: 3.65", "upper: .inf", "joints.1.upper"),
        ("home: 1.443", "home: 4", "left_joint2 needs lower <= home <= upper"),
        ("name: left_joint2", "name: left_joint1", "the name 'left_joint1' is used twice"),
        ("unit: opening", "unit: openning", "did you mean 'opening'?"),
        ("format_version: 1", "format_version: 2", "format_version: Input should be 1, not 2"),
        ("driver: sim\n", "driver: hardware\n", "must both have driver 'sim', or neither"),
        ("cameras:", "followers: [{driver: dynamixl}]\ncameras:", "did you mean 'dynamixel'?"),
    ],
)
def test_a_mistake_in_a_robot_file_is_named(tmp_path, old, new, cause):
    path = tmp_path / "rig.yaml"
    path.write_text(SIM_ROBOT.read_text().replace(old, new, 1))
    with pytest.raises(FileError) as refusal:
        Robot.load(path)
    assert str(refusal.value).startswith(f"{path}: ")
    assert cause in str(refusal.value)


def test_values_are_matched_by_name():
    assert by_name(np.array([[1, 2, 3], [4, 5, 6]]), ["c", "a", "b"], ["a", "c"]).tolist() == [[2, 1], [5, 4]]


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["a", "c"], "'b' is missing"), (["a", "a"], "'a' is repeated"), (["a"], "2 values for 1")],
)
def test_misnamed_values_are_refused(names, cause):
    with pytest.raises(KemoError, match=cause):
        by_name(np.zeros(2), names, ["a", "b"])
