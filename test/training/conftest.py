import pytest
from fakes.tiny_training import tiny_training


@pytest.fixture
def tiny(tmp_path_factory):
    return tiny_training(tmp_path_factory)
