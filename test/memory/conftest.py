import pytest


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    from fakes.memories import two_episodes

    return two_episodes(tmp_path_factory.mktemp("demos") / "demos")
