import pytest
from fakes.episodes import read_back
from fakes.lerobot_fixtures import lerobot, lerobot_environment  # noqa: F401


@pytest.fixture(params=["ours", "lerobot"])
def any_read_back(request):
    """Runs a test once with each loader."""
    return read_back if request.param == "ours" else request.getfixturevalue("lerobot").read_back
