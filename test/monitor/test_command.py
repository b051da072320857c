import os
import subprocess
import sys

import pytest
from fakes.graph import KEMO

DISPLAYS = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")


@pytest.mark.parametrize(
    ("environment", "namespace", "cause"),
    [
        ({}, "kemo", "there is no display"),
        ({"QT_QPA_PLATFORM": "offscreen"}, "my-rig", "is no ROS namespace"),
    ],
)
def test_a_mistake_is_one_line_and_exit_2(environment, namespace, cause):
    environment = {name: value for name, value in os.environ.items() if name not in DISPLAYS} | environment
    command = [KEMO, "monitor", "--namespace", namespace]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2
    assert cause in line


def test_the_widget_needs_nothing_that_rqts_python_lacks():
    code = "import sys; sys.modules.update(pydantic=None, cv2=None); import kemo_ros.monitor.widget"
    subprocess.run([sys.executable, "-c", code], check=True)
