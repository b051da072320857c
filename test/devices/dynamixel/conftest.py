import pytest
from fakes.dynamixel import ALOHA, emulated_rig

# A YAM's limits, and GELLO's signs for it. The last joint can wind two turns, like a UR's.
_GELLO_JOINTS = {
    "joint1": (-2.617, 3.13, 0),
    "joint2": (0, 3.65, 1.4),
    "joint3": (0, 3.13, 1.2),
    "joint4": (-1.69, 1.57, -1.3),
    "joint5": (-1.57, 1.57, 0),
    "joint6": (-6.28, 6.28, 0),
}


@pytest.fixture
def aloha(tmp_path):
    with emulated_rig(ALOHA, tmp_path) as rig:
        yield rig


@pytest.fixture
def gello(tmp_path):
    rates = {"max_velocity": 3, "max_acceleration": 30}
    joints = [
        {"name": name, "lower": lower, "upper": upper, "home": home, "park": 0, **rates}
        for name, (lower, upper, home) in _GELLO_JOINTS.items()
    ]
    joints.append({"name": "gripper", "unit": "opening", "lower": 0, "upper": 1, "home": 1, **rates})
    arm = {"name": "arm", "driver": "dynamixel", "port": "/dev/gello", "ids": [1, 2, 3, 4, 5, 6, 7]}
    arm["joints"] = [joint["name"] for joint in joints]
    sections = {"joints": joints, "followers": [arm], "leaders": [arm | {"reversed": [2, 3, 4]}]}
    with emulated_rig(ALOHA, tmp_path, workspace=None, **sections) as rig:
        yield rig
