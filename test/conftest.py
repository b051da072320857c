import gc
import os
from pathlib import Path

import pytest

# These keep time against devices or other processes, so they need the cores to themselves.
LIVE = ("nodes/", "monitor/", "devices/", "cli/test_doctor.py", "cli/test_calibrate.py")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Workers share the other tests file by file. The live ones come last, and go to one worker."""

    def group(item):
        name = item.path.relative_to(Path(__file__).parent).as_posix()
        return "live" if name.startswith(LIVE) else name

    items.sort(key=lambda item: group(item) == "live")
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group(item)))


@pytest.fixture(autouse=True)
def brief_collections():
    """Stand-in devices are threads of this process, and collecting all of it silences them for 0.5 s."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="session")
def shared_data():
    if "KEMO_TEST_DATA" not in os.environ:
        pytest.skip("KEMO_TEST_DATA does not name the folder of real recordings")
    return Path(os.environ["KEMO_TEST_DATA"])
