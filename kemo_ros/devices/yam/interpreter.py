"""Runs one of this folder's modules under the interpreter that has i2rt."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import kemo_ros
from kemo_ros.devices.interfaces import DeviceError
from kemo_ros.devices.yam.wiring import YamWiring

# Lends that interpreter this package alone: the folder around it may hold another NumPy.
_BOOT = (
    "import runpy, sys, types; package = sys.modules['kemo_ros'] = types.ModuleType('kemo_ros'); "
    "package.__path__ = [sys.argv.pop(1)]; runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)
_OUR_ENVIRONMENT = ("PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "_ROS_WHEELS_BOOTSTRAP_COMPLETE")


def start(device: str, wiring: YamWiring, module: str, *arguments: str, **options: Any) -> subprocess.Popen:
    """Start it in a session of its own, out of reach of the terminal's Ctrl-C and hang-up."""
    hidden = _OUR_ENVIRONMENT if wiring.python else ()
    environment = {key: value for key, value in os.environ.items() if key not in hidden}
    python = wiring.python or sys.executable
    try:
        return subprocess.Popen(
            [python, "-c", _BOOT, Path(kemo_ros.__file__).parent, f"{__package__}.{module}", *arguments],
            stdin=subprocess.DEVNULL,
            cwd="/",
            env=environment | {"OMP_NUM_THREADS": "1"},
            start_new_session=True,
            **options,
        )
    except OSError as error:
        raise DeviceError(
            device, f"cannot run {python}: {error.strerror}", "correct `python` in the robot file"
        ) from error
