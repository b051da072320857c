"""Puts a CameraRig behind the camera drivers, once a process imports one. Other processes pay nothing."""

import importlib
import os
import sys
from pathlib import Path


class _Watcher:
    def __init__(self):
        self.fakes = {"kemo_ros.devices.realsense.camera": "realsense", "kemo_ros.devices.uvc.camera": "v4l2"}

    def find_spec(self, name, path, target=None):
        if fake := self.fakes.pop(name, None):
            sys.path.append(str(Path(__file__).parents[2]))
            from fakes.camera_rig import CameraRig

            importlib.import_module(f"fakes.{fake}").install(CameraRig(os.environ["FAKE_CAMERAS"]), setattr)


sys.meta_path.insert(0, _Watcher())
