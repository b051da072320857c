import os
import subprocess
import sys
import threading
import time
from collections import Counter

import numpy as np
import pytest
from fakes import camera_fixtures
from fakes.camera_fixtures import open_feed
from fakes.camera_rig import CameraRig, eventually, footage, frame_index, plain

from kemo_ros.devices import camera_feed, camera_health
from kemo_ros.devices.camera_feed import CameraFeed
from kemo_ros.devices.interfaces import CameraDevice, Capture, DeviceError
from kemo_ros.wiring.camera import Camera

rig = camera_fixtures.rig
drivers = pytest.mark.parametrize("driver", ["realsense", "uvc"])


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(camera_health, "WINDOW_S", 0.3)
    monkeypatch.setattr(camera_feed, "RETRY_S", 0.05)


def hurry_restarts(monkeypatch):
    monkeypatch.setattr(camera_feed, "RESTART_AFTER_S", 0.8)
    monkeypatch.setattr(camera_feed, "FIRST_FRAME_S", 0.8)


@drivers
def test_the_first_open_failing_raises(rig, driver):
    entry = rig.add("top", driver, plain())
    rig.unplug("top")
    with pytest.raises(DeviceError, match=r"camera top: .* is not attached"):
        open_feed(entry)


def test_the_slow_one_of_two_cameras_is_named_and_both_keep_running(rig):
    with (
        open_feed(rig.add("top", "uvc", plain())) as top,
        open_feed(rig.add("wrist", "uvc", plain(), stride=3)) as wrist,
    ):
        eventually(lambda: wrist.problem == "camera wrist: slow: 10.0 Hz of 30" and not top.problem)
        assert wrist.read(10)
        assert top.read(10)
        assert not wrist.counters["reconnections"]


@drivers
def test_cameras_do_not_trade_places_after_a_replug(rig, driver):
    entry = rig.add("top", driver, plain((250, 0, 0)), node="video0")
    rig.add("gripper", driver, plain((0, 0, 250)), node="video2")
    with open_feed(entry) as feed:
        assert feed.read(10).image[50, 50].argmax() == 0
        rig.unplug("top")
        rig.unplug("gripper")
        rig.plug("gripper", node="video0")
        eventually(lambda: feed.problem.startswith("camera top: unplugged: "))
        eventually(lambda: feed.read(0.01) is None)
        assert feed.rate_hz == 0
        rig.plug("top", node="video2")
        assert feed.read(10).image[50, 50].argmax() == 0
        eventually(lambda: not feed.problem)
        assert feed.counters["reconnections"] == 1


@pytest.mark.parametrize(("fault", "word"), [("silent", "stale"), ("frozen", "frozen")])
def test_a_realsense_whose_frames_stop_is_named_then_reset(rig, monkeypatch, fault, word):
    hurry_restarts(monkeypatch)
    with open_feed(rig.add("wrist", "realsense", plain())) as feed:
        eventually(lambda: not feed.problem)
        rig.change("wrist", fault=fault)
        eventually(lambda: feed.problem.startswith(f"camera wrist: {word}"))
        eventually(lambda: not feed.problem and feed.counters["resets"])
    assert rig.state("wrist")["resets"] >= 1


def test_a_realsense_that_is_silent_from_the_start_is_reset(rig, monkeypatch):
    hurry_restarts(monkeypatch)
    entry = rig.add("wrist", "realsense", plain())
    rig.change("wrist", fault="silent")
    with open_feed(entry) as feed:
        assert feed.problem == "camera wrist: not yet measured"
        assert feed.read(20)
        assert feed.counters["resets"] >= 1


@drivers
def test_a_slow_reader_skips_old_frames(rig, driver):
    with open_feed(rig.add("top", driver, plain(count=600))) as feed:
        first = feed.read(10)
        eventually(lambda: feed.counters["unread frames"] > 10)
        assert frame_index(feed.read(10).image) - frame_index(first.image) > 10


class Scripted(CameraDevice):
    """Gives frames, raises errors and blocks on events, in the order listed."""

    def __init__(self, *script):
        self.script, self.counters, self.closed = list(script), Counter(glitches=2), False

    def read(self, timeout_s):
        step = self.script.pop(0) if self.script else time.sleep(timeout_s)
        if isinstance(step, Exception):
            raise step
        if isinstance(step, threading.Event):
            step.wait()
        elif step is not None:
            return Capture(time.time_ns(), np.full((2, 2, 3), step, np.uint8))
        return None

    def close(self):
        self.closed = True
        raise OSError("gone")


WIRING = Camera(name="top", driver="sim", width_px=2, height_px=2)


def test_a_burst_is_delivered_whole_across_a_driver_that_throws(monkeypatch):
    monkeypatch.setattr(camera_feed, "BACKLOG_S", 60)
    devices = [Scripted(1, 2, 3, ValueError("bug")), Scripted(4, 5)]
    with CameraFeed(iter(devices).__next__, WIRING) as feed:
        assert [feed.read(10).image[0, 0, 0] for _ in range(5)] == [1, 2, 3, 4, 5]
        assert (feed.counters["glitches"], feed.counters["reconnections"]) == (4, 1)
    assert all(device.closed for device in devices)


def test_a_driver_that_blocks_does_not_block_the_reader():
    release = threading.Event()
    with CameraFeed(lambda: Scripted(1, release), WIRING) as feed:
        assert feed.read(10)
        assert feed.read(0.01) is None
        eventually(lambda: feed.problem.startswith("camera top: stale"))
        release.set()


_READER = """
import sys
from pathlib import Path
from kemo_ros.devices.camera_feed import CameraFeed
from kemo_ros.devices.drivers import open_device
from kemo_ros.wiring.camera import Camera

wiring = Camera.model_validate_json(sys.argv[1])
with CameraFeed(lambda: open_device("camera", wiring, None, Path("rig.yaml")), wiring) as feed:
    print(feed.read(30).image.shape, flush=True)
    while "unplugged" not in feed.problem:
        feed.read(0.05)
    print("unplugged", flush=True)
    while "unplugged" in feed.problem:
        feed.read(0.05)
"""


@drivers
def test_another_process_plays_real_footage_through_an_unplug(tmp_path, shared_data, driver):
    cameras = CameraRig(tmp_path)
    entry = cameras.add("top", driver, footage(min(shared_data.glob("cr5-banana/**/*.mp4")), count=8))
    command = ["timeout", "60", sys.executable, "-c", _READER, Camera(**entry).model_dump_json()]
    with subprocess.Popen(command, env=os.environ | cameras.environment(), stdout=-1, text=True) as reader:
        assert reader.stdout.readline() == "(480, 640, 3)\n"
        cameras.unplug("top")
        assert reader.stdout.readline() == "unplugged\n"
        cameras.plug("top")
    assert reader.returncode == 0
