import pytest

from kemo_ros.robot import Robot
from kemo_ros.sim.task import VALIDATION, find_task


@pytest.fixture
def task():
    task = find_task("cover-blocks")(Robot.load())
    task.reset(0, VALIDATION)
    return task
