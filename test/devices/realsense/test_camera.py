import time

import numpy as np
import pyrealsense2 as rs
import pytest
from fakes import camera_fixtures
from fakes.camera_fixtures import open_camera
from fakes.camera_rig import eventually, frame_index, plain
from fakes.realsense import EXPOSURE_S, cameras

from kemo_ros.devices.interfaces import DeviceError

rig = camera_fixtures.rig


def test_frames_are_exact_rgb_copies_that_outlive_the_pool(rig):
    with open_camera(rig.add("top", "realsense", plain(count=64), rate_hz=90)) as camera:
        images = [camera.read(10).image for _ in range(40)]
    assert len(set(map(frame_index, images))) > 16
    for image in images:
        assert image.flags.owndata
        np.testing.assert_array_equal(image, rig.frames("top")[frame_index(image)])


@pytest.mark.parametrize(
    ("traits", "late_s"),
    [
        ({"domain": "global_time"}, 0),
        ({"domain": "hardware_clock"}, EXPOSURE_S / 2),
        ({"domain": "system_time"}, EXPOSURE_S / 2),
        ({"domain": "global_time", "clock_error_s": 4295}, EXPOSURE_S / 2),
        ({"domain": "hardware_clock", "kernel_stamps": False}, 0.06),
    ],
)
def test_stamps_are_wall_time_at_capture_in_every_domain(rig, traits, late_s):
    entry = rig.add("top", "realsense", plain(count=200), latency_s=0.06, **traits)
    with open_camera(entry) as camera:
        capture = camera.read(10)
    exposed_ns = cameras[entry["serial"]].exposed_ns[frame_index(capture.image)]
    assert (capture.stamp_ns - exposed_ns) / 1e9 == pytest.approx(late_s, abs=0.0011)
    assert camera.counters["frames stamped on arrival"] == ("kernel_stamps" in traits)


@pytest.mark.parametrize(("model", "exposure"), [("D435", 85), ("D405", 8500)])
def test_settings_are_sent_in_each_sensors_units_and_undone_when_left_out(rig, model, exposure):
    entry = rig.add("top", "realsense", plain(), model=model)
    with open_camera(entry, exposure_ms=8.5, gain=20, white_balance_k=5000) as camera:
        assert camera.read(10)
    get, option = cameras[entry["serial"]].sensor.get_option, rs.option
    assert [get(option.exposure), get(option.gain), get(option.white_balance)] == [exposure, 20, 5000]
    assert get(option.enable_auto_exposure) == get(option.enable_auto_white_balance) == 0
    open_camera(entry).close()
    assert get(option.enable_auto_exposure) == get(option.enable_auto_white_balance) == 1


def test_dim_light_is_not_allowed_to_lower_the_rate(rig):
    entry = rig.add("top", "realsense", plain())
    with open_camera(entry):
        assert cameras[entry["serial"]].sensor.get_option(rs.option.auto_exposure_priority) == 0


def test_a_setting_out_of_range_is_refused_and_frees_the_camera(rig):
    entry = rig.add("top", "realsense", plain())
    with pytest.raises(DeviceError, match="white_balance_k 9000: 9000 was sent and 6500 read back"):
        open_camera(entry, white_balance_k=9000)
    open_camera(entry).close()


def test_a_missing_mode_lists_those_offered_and_blames_usb_2(rig):
    entry = rig.add("top", "realsense", plain(), usb="2.1")
    with pytest.raises(DeviceError, match=r"no 128x96 at 60 Hz .*128x96 at 30 Hz\); use a USB 3 port"):
        open_camera(entry, rate_hz=60)


def test_a_wrong_serial_lists_what_is_attached(rig):
    rig.add("hung", "realsense", plain())
    rig.change("hung", fault="hung")
    entry = rig.add("top", "realsense", plain(), serial="012345670123")
    with pytest.raises(DeviceError, match=r"camera top: 555 is not attached .*not answer.*D435 012345670123"):
        open_camera(entry, serial="555")
    with pytest.raises(DeviceError, match=r'ASIC serial .* serial: "012345670123"'):
        open_camera(entry, serial="912345670123")
    open_camera(entry).close()


def test_with_no_camera_at_all_the_unpatched_sdk_gives_an_error():
    with pytest.raises(DeviceError, match="555 is not attached"):
        open_camera(
            {"name": "top", "driver": "realsense", "serial": "555", "width_px": 640, "height_px": 480}
        )


def test_a_camera_in_use_is_left_as_it_is(rig):
    entry = rig.add("top", "realsense", plain())
    with open_camera(entry, exposure_ms=5) as camera:
        with pytest.raises(DeviceError, match="close any program that uses it"):
            open_camera(entry)
        assert cameras[entry["serial"]].sensor.get_option(rs.option.enable_auto_exposure) == 0
        assert camera.read(10)


def test_silence_is_a_timeout_and_unplugging_an_error(rig):
    with open_camera(rig.add("top", "realsense", plain())) as camera:
        rig.change("top", fault="silent")
        time.sleep(0.1)
        eventually(lambda: camera.read(0.1) is None)
        rig.unplug("top")
        with pytest.raises(DeviceError, match="camera top: unplugged"):
            eventually(lambda: camera.read(0.01) and False)
