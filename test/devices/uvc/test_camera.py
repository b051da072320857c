import time

import cv2
import numpy as np
import pytest
from fakes import camera_fixtures, v4l2
from fakes.camera_fixtures import open_camera
from fakes.camera_rig import eventually, frame_index, plain

from kemo_ros.devices.interfaces import DeviceError

rig = camera_fixtures.rig


@pytest.mark.parametrize("traits", [{}, {"modes": {"YUYV": [[128, 96, [30]]]}}])
def test_frames_are_rgb_and_stamped_at_capture_however_late_they_are_read(rig, traits):
    with open_camera(rig.add("top", "uvc", plain((200, 90, 30), count=300), **traits)) as camera:
        time.sleep(0.2)
        capture = camera.read(10)
        exposed_ns = v4l2.streaming["top"].exposed_ns[frame_index(capture.image)]
    np.testing.assert_allclose(capture.image[50, 50], (200, 90, 30), atol=3)
    assert capture.stamp_ns == pytest.approx(exposed_ns, abs=20e6)
    assert time.time_ns() - capture.stamp_ns > 0.15e9


def test_a_buffer_with_no_time_is_stamped_on_arrival_and_counted(rig):
    with open_camera(rig.add("top", "uvc", plain(), kernel_stamps=False)) as camera:
        before_ns = time.time_ns()
        assert before_ns <= camera.read(10).stamp_ns <= time.time_ns()
    assert camera.counters == {"frames stamped on arrival": 1}


def test_the_raw_formats_low_rate_does_not_carry_over(rig):
    modes = {"YUYV": [[128, 96, [5]]], "MJPG": [[640, 480, [5, 15]], [128, 96, [5, 15, 29.97]]]}
    with open_camera(rig.add("top", "uvc", plain(), modes=modes)):
        assert v4l2.streaming["top"].get(cv2.CAP_PROP_FPS) == 29.97


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"width_px": 130}, "asked for 130x96 at 30 Hz, it gives 128x96 at 30 Hz; .*v4l2-ctl"),
        ({"rate_hz": 60}, "asked for 128x96 at 60 Hz, it gives 128x96 at 30 Hz"),
        ({"exposure_ms": 0.1}, "exposure_ms 0.1: 1 was sent and 3 read back"),
        ({"exposure_ms": 5, "gain": 999}, "gain 999"),
    ],
)
def test_substitutes_are_refused(rig, changes, cause):
    with pytest.raises(DeviceError, match=cause):
        open_camera(rig.add("top", "uvc", plain()), **changes)


def test_settings_are_sent_and_undone_when_left_out(rig):
    entry = rig.add("top", "uvc", plain())
    open_camera(entry, exposure_ms=8.5, gain=20, white_balance_k=5000).close()
    controls = v4l2.controls["top"]
    assert [controls[key] for key in (cv2.CAP_PROP_EXPOSURE, cv2.CAP_PROP_WB_TEMPERATURE)] == [85, 5000]
    open_camera(entry).close()
    assert [controls[key] for key in (cv2.CAP_PROP_AUTO_EXPOSURE, cv2.CAP_PROP_AUTO_WB)] == [3, 1]


@pytest.mark.parametrize("fault", ["corrupt", "empty"])
def test_a_damaged_frame_is_counted_and_never_shown(rig, fault):
    with open_camera(rig.add("top", "uvc", plain())) as camera:
        rig.change("top", fault=fault)
        eventually(lambda: camera.read(10) is None)
        assert camera.counters["damaged frames"] == 1
        rig.change("top", fault=None)
        assert eventually(lambda: camera.read(10))


def test_silence_is_a_timeout_and_unplugging_an_error(rig):
    with open_camera(rig.add("top", "uvc", plain())) as camera:
        rig.change("top", fault="silent")
        eventually(lambda: camera.read(0.1) is None)
        assert camera.read(0) is None
        rig.unplug("top")
        with pytest.raises(DeviceError, match="camera top: unplugged"):
            camera.read(1)


def test_a_missing_port_lists_what_is_attached(rig):
    entry = rig.add("top", "uvc", plain())
    rig.add("wrist", "uvc", plain())
    rig.unplug("top")
    with pytest.raises(DeviceError, match=r"is not attached \(attached: \S*wrist\S* \(Webcam\)\)"):
        open_camera(entry)


def test_a_busy_camera_is_an_error(rig):
    entry = rig.add("top", "uvc", plain())
    with open_camera(entry), pytest.raises(DeviceError, match="close any program that uses it"):
        open_camera(entry)


def test_the_real_backend_refuses_a_file_that_is_no_camera(tmp_path):
    (tmp_path / "port").touch()
    with pytest.raises(DeviceError, match="will not open"):
        open_camera(
            {"name": "a", "driver": "uvc", "port": str(tmp_path / "port"), "width_px": 8, "height_px": 8}
        )


def test_a_by_id_path_is_refused_once_a_twin_shares_it(rig):
    entry = rig.add("top", "uvc", plain(), serial="SN1") | {
        "port": f"{rig.folder}/by-id/usb-Webcam_SN1-video-index0"
    }
    rig.add("other", "uvc", plain(), serial="SN2")
    open_camera(entry).close()
    rig.add("twin", "uvc", plain(), serial="SN1")
    with pytest.raises(DeviceError, match="can be either"):
        open_camera(entry)
