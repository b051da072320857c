import pytest
from fakes.yam import YamRig


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with YamRig(tmp_path / "my rig") as rig:
        yield rig
