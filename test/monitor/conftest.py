import pytest
from fakes.graph import prepare_ros  # noqa: F401 (readies ROS, or skips where there is none)
from qtpy.QtWidgets import QApplication


@pytest.fixture(scope="session")
def application():
    return QApplication.instance() or QApplication(["test", "-platform", "offscreen"])
