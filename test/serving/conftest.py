import pytest
from fakes.models import model_for

from kemo_ros.runtime.bundle import Bundle
from kemo_ros.runtime.policy import load_policy
from kemo_ros.serving.keys import KEY_VARIABLE
from kemo_ros.serving.metadata import Metadata


@pytest.fixture(scope="package")
def bundle(tmp_path_factory):
    return Bundle.load(model_for("sim", tmp_path_factory.mktemp("served") / "model", "kemo"))


@pytest.fixture(scope="package")
def policy(bundle):
    return load_policy(bundle, "onnxruntime-cpu")


@pytest.fixture(scope="package")
def metadata(bundle):
    return Metadata.of_bundle(bundle)


@pytest.fixture(autouse=True)
def _no_key(monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
