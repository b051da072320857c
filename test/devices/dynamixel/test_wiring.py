import numpy as np
import pyarrow.ipc
import pytest
from fakes.dynamixel import ALOHA

from kemo_ros.errors import FileError
from kemo_ros.robot import Robot


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ids: [1, 2, 4, 6, 7, 8, 9]", "ids: [1, 2, 3, 4, 5, 6, 7, 8, 9]", "9 ids for 7 joints"),
        ("ids: [1, 2, 4, 6, 7, 8, 9]", "ids: [1, 2, 4, 5, 6, 7, 8]", "the id 5 is used twice"),
        ("{2: 3, 4: 5}", "{12: 3}", "shadows names servo 12"),
        ("zero_ticks: 2048", "reversed: [1, -1, -1]", "reversed.1"),
        ("zero_ticks: 2048", "baud: 57600", "unknown key 'baud'; did you mean 'baud_rate'"),
        ("/dev/ttyDXL_follower_left", "/dev/ttyUSB0", "can be another arm after a reboot"),
    ],
)
def test_wiring_mistakes_are_named(tmp_path, old, new, message):
    (path := tmp_path / "robot.yaml").write_text(ALOHA.read_text().replace(old, new, 1))
    with pytest.raises(FileError, match=message):
        Robot.load(path)


def test_the_aloha_file_fits_recorded_aloha_demonstrations(shared_data):
    (path,) = (shared_data / "aloha-sim-transfer-cube" / "joints-50-episodes").rglob("*.arrow")
    states = np.array(pyarrow.ipc.open_stream(path).read_all()["observation.state"].to_pylist())
    for joint, column in zip(Robot.load(ALOHA).joints, states.T, strict=True):
        if joint.unit == "rad":
            assert joint.lower <= column.min() <= column.max() <= joint.upper
            assert column[0] == pytest.approx(joint.home, abs=0.01)
