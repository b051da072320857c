"""Fixtures and shorthands for tests that open a CameraRig's cameras in their own process."""

from pathlib import Path

import pytest
from fakes.camera_rig import CameraRig

from kemo_ros.devices.camera_feed import CameraFeed
from kemo_ros.devices.drivers import open_device
from kemo_ros.wiring.camera import Camera


@pytest.fixture
def rig(tmp_path, monkeypatch):
    cameras = CameraRig(tmp_path / "cameras")
    cameras.install(monkeypatch)
    return cameras


def open_camera(entry, **changes):
    return open_device("camera", Camera(**entry | changes), None, Path("rig.yaml"))


def open_feed(entry):
    return CameraFeed(lambda: open_camera(entry), Camera(**entry))
