import pytest

from kemo_ros.errors import KemoError
from kemo_ros.robot import SIM_ROBOT, Robot
from kemo_ros.wiring.camera import Camera, check_distinct


@pytest.fixture
def read(tmp_path):
    def read(keys, name="top"):
        (tmp_path / "camera.yaml").write_text(f"{{name: {name}, width_px: 640, height_px: 480, {keys}}}")
        return Camera.read(tmp_path / "camera.yaml")

    return read


@pytest.mark.parametrize(
    "serial", ["241222076543", "012345670123", "008912345678", "000000000017", "f0245993"]
)
def test_a_serial_is_the_same_with_or_without_quotes(read, serial):
    for typed in (serial, f'"{serial}"'):
        assert read(f"driver: realsense, serial: {typed}").identity == f"realsense:{serial}"


@pytest.mark.parametrize("port", ["0", "'2'", "/dev/video0", "/dev//video12", "/dev/v4l/../video1", "video0"])
def test_a_port_that_can_swap_on_reboot_is_refused(read, port):
    with pytest.raises(KemoError, match=r"port: .* after a reboot; .*/dev/v4l/by-path"):
        read(f"driver: uvc, port: {port}")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("driver: realsense", "needs 'serial'"),
        ("driver: uvc, serial: '1'", "needs 'port'"),
        ("driver: topic", "needs 'topic'"),
        ("driver: topic, topic: no slash", "topic: "),
        ("driver: topic, topic: /image, exposure_ms: 5", "takes no 'exposure_ms'"),
        ("driver: realsense, serial: '1', port: /dev/cam", "takes no 'port'"),
        ("driver: realsense, serial: '1', gain: 5", "needs 'exposure_ms' with 'gain'"),
        ("driver: realsense, serial: '1', exposure_ms: 156", "cannot expose 156.0 ms at 30 Hz"),
    ],
)
def test_keys_must_suit_the_driver(read, keys, cause):
    with pytest.raises(KemoError, match=cause):
        read(keys)


def test_two_links_to_one_camera_are_refused(read, tmp_path):
    for link in ("by-id", "by-path"):
        (tmp_path / link).symlink_to(tmp_path / "video0")
    cameras = [read(f"driver: uvc, port: {tmp_path / link}", link[3:]) for link in ("by-id", "by-path")]
    with pytest.raises(ValueError, match="cameras 'id' and 'path' are both"):
        check_distinct(cameras)


def test_a_robot_file_cannot_give_one_camera_two_names(tmp_path):
    text = SIM_ROBOT.read_text().replace("driver: sim,", "driver: realsense, serial: 241222076543,")
    (tmp_path / "rig.yaml").write_text(text.replace("driver: sim", "driver: hardware"))
    with pytest.raises(KemoError, match="'overhead' and 'left_wrist' are both realsense:241222076543"):
        Robot.load(tmp_path / "rig.yaml")
