"""A new arm or camera is one folder."""

from pathlib import Path

import pytest
import yaml

from kemo_ros import devices
from kemo_ros.devices.drivers import open_device
from kemo_ros.errors import FileError
from kemo_ros.robot import SIM_ROBOT, Robot

WIRING = """
from kemo_ros.wiring.arm import ArmWiring

class Wiring(ArmWiring):
    address: int

FOLLOWER = Wiring
"""
DEVICE = "def DEVICE(wiring, robot, calibration):\n    return wiring\n"


def test_a_drivers_folder_is_all_that_a_robot_file_needs(tmp_path, monkeypatch):
    (folder := tmp_path / "acme").mkdir()
    for name, text in (("wiring", WIRING), ("follower", DEVICE), ("camera", DEVICE)):
        (folder / f"{name}.py").write_text(text)
    settings, path = yaml.safe_load(SIM_ROBOT.read_text()), tmp_path / "rig.yaml"
    arm = {"name": "both", "driver": "acme", "joints": list(Robot.load().joint_names), "address": 7}
    camera = {"name": "top", "driver": "acme", "serial": "42", "width_px": 8, "height_px": 6}
    path.write_text(
        yaml.safe_dump(settings | {"driver": "hardware", "followers": [arm], "cameras": [camera]})
    )
    with pytest.raises(FileError, match="unknown driver 'acme'"):
        Robot.load(path)

    monkeypatch.setattr(devices, "__path__", [*devices.__path__, str(tmp_path)])
    robot = Robot.load(path)
    assert open_device("follower", robot.followers[0], robot, path).address == 7
    assert open_device("camera", robot.cameras[0], robot, path).identity == "acme:42"
    path.write_text(path.read_text().replace("address", "adress"))
    with pytest.raises(FileError, match=r"followers\.0: unknown key 'adress'; did you mean 'address'"):
        Robot.load(path)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("driver: dynamixl", "leaders.0: unknown driver 'dynamixl'; did you mean 'dynamixel'?"),
        ("drivr: dynamixel", "leaders.0: needs the key 'driver'"),
    ],
)
def test_a_mistyped_driver_is_named(tmp_path, typed, cause):
    text = (Path(__file__).parents[1] / "formats" / "1" / "rig.yaml").read_text()
    (tmp_path / "rig.yaml").write_text(
        text.replace("driver: dynamixel", typed).replace(": 1\n", ': "1"\n', 1)
    )
    with pytest.raises(FileError) as refusal:
        Robot.load(tmp_path / "rig.yaml")
    assert cause in str(refusal.value)
