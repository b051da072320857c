import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    if "KEMO_TEST_DATA" not in os.environ:
        pytest.skip("KEMO_TEST_DATA does not name the folder of real recordings")
    return Path(os.environ["KEMO_TEST_DATA"])
