"""These need the vla extra: `make test-vla`."""

import importlib.util
import os
import runpy
from pathlib import Path

import pytest

SITE = Path(__file__).parents[1] / "fakes" / "vla_site"

if not importlib.util.find_spec("lerobot"):
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="session", autouse=True)
def tiny_pi05():
    """In this process, and in those that it starts."""
    runpy.run_path(str(SITE / "sitecustomize.py"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(SITE), os.pathsep)
        yield


@pytest.fixture(scope="session")
def demos(tmp_path_factory):
    from fakes import cue

    return cue.write_demonstrations(tmp_path_factory.mktemp("cue") / "demos")


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """Gives LeRobot's policy and its folder, each made once."""
    from fakes.vla import write_checkpoint

    made = {}

    def make(kind, **settings):
        key = repr((kind, settings))
        if key not in made:
            folder = tmp_path_factory.mktemp(kind) / "checkpoint"
            made[key] = write_checkpoint(folder, kind, **settings), folder
        return made[key]

    return make
