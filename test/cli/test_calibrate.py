import io
import json
import sys

import pytest
from fakes.dynamixel import ALOHA, emulated_rig

from kemo_ros.cli.main import main
from kemo_ros.robot import SIM_ROBOT


@pytest.fixture
def rig(tmp_path):
    with emulated_rig(ALOHA, tmp_path, calibrated=False) as rig:
        yield rig


@pytest.fixture
def person(rig, monkeypatch):
    """Does what the newest prompt asks, then presses Enter."""

    class Person(io.StringIO):
        def readline(self):
            prompt = self.getvalue().rpartition("\n")[2]
            role, name = prompt.partition(":")[0].split()
            getattr(rig, f"{role}s")[name].obey(prompt)
            return self.write("\n") * "\n"

    def run(*flags):
        with monkeypatch.context() as patch:
            patch.setattr("sys.stdin", terminal := Person())
            patch.setattr("sys.stderr", terminal)
            return main(["calibrate", "--robot", str(rig.robot_file), *flags])

    return run


def test_every_arm_is_calibrated_beside_the_robot_file_and_then_opens(rig, person, tmp_path, capsys):
    assert person("--json") == 0
    labels = ["leader_left", "leader_right", "follower_left", "follower_right"]
    paths = {label: str(tmp_path / "aloha.calibration" / f"{label}.yaml") for label in labels}
    assert json.loads(capsys.readouterr().out) == {"calibrated": paths}
    for role, name in (label.split("_") for label in labels):
        wire = getattr(rig, f"{role}s")[name]
        wire.positions = pose = [0.5, -0.5, 1, 0, 1, 2, 0.3]
        with rig.open(role, name) as arm:
            assert arm.read().positions == pytest.approx(pose, abs=0.002)


@pytest.mark.parametrize(
    ("device", "files"), [("leader_right", ["leader_right"]), ("left", ["follower_left", "leader_left"])]
)
def test_device_chooses_arms(person, tmp_path, device, files):
    assert person("--device", device) == 0
    assert sorted(path.stem for path in (tmp_path / "aloha.calibration").iterdir()) == files


def test_an_unknown_device_names_the_nearest(rig, capsys):
    assert main(["calibrate", "--robot", str(rig.robot_file), "--device", "leader_lft"]) == 2
    assert capsys.readouterr().err == "kemo: unknown device 'leader_lft'; did you mean 'leader_left'?\n"


def test_with_nobody_to_answer_nothing_is_saved_or_released(rig, tmp_path, monkeypatch, capsys):
    for servo in rig.followers["left"].servos.values():
        servo.torque = 1
    monkeypatch.setattr("sys.stdin", io.StringIO())
    assert main(["calibrate", "--robot", str(rig.robot_file), "--device", "follower_left"]) == 2
    assert "the input has ended" in capsys.readouterr().err
    assert rig.followers["left"].holding
    assert not (tmp_path / "aloha.calibration").exists()


def test_a_missing_sdk_names_its_extra(rig, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "dynamixel_sdk", None)
    for name in [name for name in sys.modules if name.startswith("kemo_ros.devices.dynamixel.")]:
        monkeypatch.delitem(sys.modules, name)
    assert main(["calibrate", "--robot", str(rig.robot_file)]) == 2
    assert "dynamixel_sdk is not installed; it comes with the 'hardware' extra" in capsys.readouterr().err


def test_the_simulator_needs_none(capsys):
    assert main(["calibrate", "--robot", str(SIM_ROBOT)]) == 0
    assert capsys.readouterr().out == "Nothing here needs calibrating.\n"
