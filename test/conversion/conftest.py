import pytest
from fakes.episodes import record, small_rig
from fakes.lerobot_fixtures import lerobot, lerobot_environment, lerobot_v2  # noqa: F401
from fakes.recordings import Data

from kemo_ros.data.recording import Recording


@pytest.fixture
def data(capsys):
    return Data(capsys)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def recorded(tmp_path):
    """Makes a dataset as our recorder does, of the episodes with these numbers."""

    def make(*numbers, name="recorded", rig=None):
        with Recording(tmp_path / name, rig or small_rig()) as recording:
            for number in numbers:
                record(recording, number)
        return tmp_path / name

    return make
