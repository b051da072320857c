import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from kemo_ros.errors import FileError, KemoError
from kemo_ros.files import cache_dir
from kemo_ros.runtime.bundle import shipped_model
from kemo_ros.runtime.encoder import Encoder
from kemo_ros.runtime.engine import Engine
from kemo_ros.runtime.engines import onnx_runtime
from kemo_ros.runtime.engines.accuracy import cosines
from kemo_ros.runtime.engines.catalogue import KINDS
from kemo_ros.runtime.engines.interface import Model

ON_CPU = ["onnxruntime-cpu", "openvino"]


@pytest.fixture
def graph(tmp_path):
    text = '<ir_version: 9, opset_import: ["" : 20]> square (float[2] x) => (float[2] y) { y = Mul(x, x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "square.onnx")
    return tmp_path / "square.onnx"


@pytest.mark.parametrize("name", ["auto", *ON_CPU])
def test_results_outlive_the_next_call(graph, name):
    engine = Engine(graph, name)
    assert engine.name == name.replace("auto", "onnxruntime-cpu")
    results = [engine.run({"x": np.array(x, np.float32)})["y"] for x in ([2, 3], [4, 5])]
    assert np.array(results).tolist() == [[4, 9], [16, 25]]
    with pytest.raises(ValueError, match=r"'x' has the shape \(1,\)"):
        engine.run({"x": np.ones(1, np.float32)})


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("onnxruntime-cuda", "no NVIDIA GPU"),
        ("tensorrt", "no NVIDIA GPU"),
        ("onnxruntime_cpu", "did you mean 'onnxruntime-cpu'"),
        ("torch-cpu", "a compact model is ONNX graphs"),
        ("openvino:fp16", "choose from int8, bf16, fp32"),
        ("openvino:", "has no precision"),
        ("openvino:int8", "no real images"),
    ],
)
def test_a_named_engine_is_never_replaced(graph, name, cause):
    with pytest.raises(KemoError, match=cause):
        Engine(graph, name)


def test_a_file_that_is_no_graph_is_named(graph):
    graph.write_text("not a graph")
    with pytest.raises(FileError, match=r"square\.onnx: does not load"):
        Engine(graph)
    with pytest.raises(FileError, match=r"absent\.onnx: cannot be read"):
        Engine(graph.with_name("absent.onnx"))


def test_a_cache_that_cannot_be_written_is_named(graph, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(graph))
    with pytest.raises(FileError, match="XDG_CACHE_HOME"):
        Engine(graph, "openvino")


def test_other_weights_under_the_same_graph_are_another_model(graph):
    identities = set()
    for content in ("one", "two"):
        graph.with_name("weights.safetensors").write_text(content)
        identities.add(Model.of_graph(graph, 1).identity)
    assert len(identities) == 2


@pytest.mark.parametrize("name", [*ON_CPU, "torch-cpu"])
def test_any_number_of_images_gives_the_modules_tokens(vit, name):
    encoder, images = vit.compiled(name), np.concatenate(vit.pictures(1, 3))
    for count in (1, 2, 5):
        np.testing.assert_allclose(encoder.tokens(list(images[:count])), vit.exact(images[:count]), atol=1e-4)


def test_a_mask_that_hides_something_survives_the_export(vit):
    images = vit.pictures()[0]
    tokens = vit.compiled("onnxruntime-cpu", causal=True).tokens(images)
    np.testing.assert_allclose(tokens, vit.exact(images, causal=True), atol=1e-4)


@pytest.mark.parametrize("name", ON_CPU)
def test_a_call_allocates_no_array(name):
    encoder = Encoder(Engine(shipped_model() / "encoder.onnx", name, batch=3), 96)
    images, out = list(np.zeros((3, 96, 96, 3), np.uint8)), encoder.warm(3)
    tracemalloc.start()
    assert encoder.tokens(images, out) is out
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < out.nbytes / 3


@pytest.mark.parametrize("engine", ["openvino:int8", "onnxruntime-int8"])
def test_int8_copes_with_outlying_channels_on_images_it_never_saw(vit, engine):
    encoder, images = vit.compiled(engine, vit.pictures()), vit.pictures(1)[0]
    assert cosines(encoder.tokens(images), vit.exact(images)).mean() > 0.9995
    if engine == "onnxruntime-int8":
        (graph,) = cache_dir().rglob("int8.onnx")
        assert graph.read_bytes().count(b"MatMulIntegerToFloat") >= 6
        return
    layers = encoder.engine._runner._request.get_compiled_model().get_runtime_model().get_ops()
    assert sum("I8" in layer.get_rt_info()["primitiveType"].astype(str) for layer in layers) >= 6


def test_openvino_keeps_normalisation_out_of_bf16(vit):
    if "bf16" not in KINDS["openvino"].load().precisions():
        pytest.skip("this CPU has no bfloat16")
    request = vit.compiled("openvino:bf16", vit.pictures()).engine._runner._request
    notes = [layer.get_rt_info() for layer in request.get_compiled_model().get_runtime_model().get_ops()]
    kernels = {(note["layerType"].astype(str), note["runtimePrecision"].astype(str)) for note in notes}
    assert {("MVN", "f32"), ("Convolution", "f32"), ("FullyConnected", "bf16")} <= kernels
    assert ("MVN", "bf16") not in kernels


def test_torch_keeps_normalisation_in_fp32(vit):
    import torch

    from kemo_ros.runtime.engines.torch_graphs import Mixed

    module, seen, images = vit.TinyVit(), set(), vit.pictures()[0]
    for layer in (*module.norms, module.up):
        layer.register_forward_hook(lambda layer, _, out: seen.add((type(layer).__name__, out.dtype)))
    tokens = Mixed(Model("", "", None, module=lambda: module), "bf16", "cpu")(torch.from_numpy(images))
    assert seen == {("LayerNorm", torch.float32), ("Linear", torch.bfloat16)}
    assert cosines(tokens["tokens"].numpy(), vit.exact(images)).mean() > 0.999
    assert module.up.weight.dtype == torch.float32


def test_onnx_runtimes_cuda_path_moves_data_both_ways(graph, monkeypatch):
    real = onnx_runtime.OrtValue.ortvalue_from_numpy
    elsewhere = SimpleNamespace(ortvalue_from_numpy=lambda array, *gpu: real(array.copy() if gpu else array))
    monkeypatch.setattr(onnx_runtime, "OrtValue", elsewhere)
    runner = onnx_runtime._CudaRunner(onnx_runtime.onnxruntime.InferenceSession(graph))
    for x in (2, 3):
        assert runner.run({"x": np.full(2, x, np.float32)})["y"].tolist() == [x * x] * 2


def test_neither_library_loads_its_telemetry(graph, tmp_path):
    code = f"""
import os, pathlib, sys
from kemo_ros.runtime.engine import Engine
assert not {{"onnxruntime", "openvino", "filelock"}} & set(sys.modules)
Engine(pathlib.Path({str(graph)!r}), "openvino")
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
assert not [name for name in sys.modules if "telemetry" in name or name == "torch"]
"""
    home = tmp_path / "home"
    home.mkdir()
    subprocess.run([sys.executable, "-c", code], check=True, env={"HOME": str(home)})
    # Each would leave an identifier for this computer.
    assert [path.name for path in (*home.iterdir(), *home.glob(".cache/*"))] == [".cache", "kemo_ros"]
