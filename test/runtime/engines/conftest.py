import shutil
import sys

import pytest
from fakes.cuda_driver import Gpu

from kemo_ros.files import cache_dir
from kemo_ros.runtime.engines import cuda


@pytest.fixture(autouse=True)
def own_cache(request, tmp_path, monkeypatch):
    """And no GPU, unless the test is marked."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    if request.node.get_closest_marker("gpu") is None:
        monkeypatch.setattr(cuda, "driver", lambda: None)
    elif not cuda.gpu():
        pytest.skip("there is no NVIDIA GPU")


@pytest.fixture(scope="session")
def exports(tmp_path_factory):
    from fakes import tiny_vit

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("exports")))
        tiny_vit.compiled("onnxruntime-cpu")
        return cache_dir()


@pytest.fixture
def vit(exports, own_cache):
    """Already exported, and nothing more."""
    from fakes import tiny_vit

    shutil.copytree(exports, cache_dir())
    return tiny_vit


@pytest.fixture
def gpu(own_cache, monkeypatch):
    """The stand-in."""
    stand_in = Gpu()
    monkeypatch.setattr(cuda, "_library", stand_in.library)
    driver = cuda.Driver()
    stand_in.driver = driver
    monkeypatch.setattr(cuda, "driver", lambda: driver)
    return stand_in


@pytest.fixture(params=["10.16.1.11", "11.1.0.106"])
def trt(request, gpu, monkeypatch):
    from fakes.tensorrt import stand_in

    module = stand_in(request.param, gpu)
    monkeypatch.setitem(sys.modules, "tensorrt", module)
    # Our module derives from TensorRT's classes, so each library needs a fresh import of it.
    monkeypatch.setitem(sys.modules, "kemo_ros.runtime.engines.tensor_rt", None)
    del sys.modules["kemo_ros.runtime.engines.tensor_rt"]
    yield module
    assert not gpu.misuses
