import gc
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from kemo_ros.doctor.engines import examine_engines
from kemo_ros.errors import KemoError
from kemo_ros.files import cache_dir
from kemo_ros.runtime.bundle import shipped_model
from kemo_ros.runtime.engine import Engine
from kemo_ros.runtime.engines.accuracy import cosines

newest = pytest.mark.parametrize("trt", ["11.1.0.106"], indirect=True)


def test_it_gives_the_modules_tokens_from_any_thread(trt, vit):
    encoder, frames = vit.compiled("tensorrt"), vit.pictures(1, 3)
    assert (encoder.engine.name, encoder.engine.precision) == ("tensorrt", "fp32")
    with ThreadPoolExecutor(3) as pool:
        for images, tokens in zip(frames, pool.map(encoder.tokens, frames), strict=True):
            np.testing.assert_allclose(tokens, vit.exact(images), atol=1e-4)


@pytest.mark.parametrize(
    ("precision", "half"), [("fp16", TensorProto.FLOAT16), ("bf16", TensorProto.BFLOAT16)]
)
def test_products_are_halved_and_normalisation_is_not(trt, vit, precision, half):
    encoder, images = vit.compiled(f"tensorrt:{precision}", vit.pictures()), vit.pictures(1)[0]
    assert cosines(encoder.tokens(images), vit.exact(images)).mean() > 0.999
    graph = trt.built[-1].graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.value_info, *graph.output)}

    def types_of(operator):
        return {types[node.output[0]] for node in graph.node if node.op_type == operator}

    assert types_of("MatMul") == types_of("Softmax") == {half}
    assert types_of("LayerNormalization") == types_of("Conv") == {TensorProto.FLOAT}


@newest
def test_a_model_that_overflows_fp16_gets_bf16(trt, vit):
    assert vit.compiled("tensorrt", vit.pictures()).engine.precision == "fp16"
    assert vit.compiled("tensorrt", vit.pictures(), gain=1e6).engine.precision == "bf16"
    with pytest.raises(KemoError, match=r"tensorrt:fp16 is not accurate enough.*overflows"):
        vit.compiled("tensorrt:fp16", vit.pictures(), gain=1e6)


@newest
@pytest.mark.parametrize("graph", ["encoder.onnx", "policy.onnx"])
def test_the_shipped_graphs_build_and_match_the_reference(trt, graph):
    assert Engine(shipped_model() / graph, "tensorrt").name == "tensorrt"
    assert len(trt.built) == 1


def test_a_call_is_one_graph_launch_and_all_is_freed_in_the_end(trt, gpu, vit):
    encoder = vit.compiled("tensorrt")
    gpu.calls.clear()
    encoder.warm(vit.CAMERAS)
    assert gpu.calls == ["cuCtxSetCurrent", "cuGraphLaunch", "cuStreamSynchronize"]
    del encoder
    gc.collect()
    assert [*gpu.memory, *gpu.pinned, *gpu.streams, *gpu.graphs, *gpu.executables] == []


@newest
def test_an_engine_that_cannot_be_captured_still_runs_and_says_so(trt, vit, caplog):
    trt.capturable, images = False, vit.pictures()[0]
    np.testing.assert_allclose(vit.compiled("tensorrt").tokens(images), vit.exact(images), atol=1e-4)
    assert "without a CUDA graph" in caplog.text


@newest
def test_it_is_built_once_and_again_for_another_gpu_or_version_or_if_damaged(trt, gpu, vit):
    def builds():
        before = len(trt.built)
        vit.compiled("tensorrt")
        return len(trt.built) - before

    assert (builds(), builds()) == (1, 0)
    next(cache_dir().rglob("*.plan")).write_bytes(b"damaged")
    assert (builds(), builds()) == (1, 0)
    gpu.name = gpu.driver.name = "NVIDIA GeForce RTX 4090"
    assert (builds(), builds()) == (1, 0)
    trt.__version__, trt.__spec__.origin = "11.2.0", __file__
    assert (builds(), builds()) == (1, 0)


@newest
def test_each_failure_names_its_cause(trt, gpu, vit, tmp_path):
    text = '<ir_version: 9, opset_import: ["" : 20]> f (uint8[2,3] x) => (uint8[3,2] y) { y = Transpose(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "bytes.onnx")
    with pytest.raises(KemoError, match="does not parse: UINT8 must be cast"):
        Engine(tmp_path / "bytes.onnx", "tensorrt")
    trt.spoil = lambda array: array * 1.01
    with pytest.raises(KemoError, match="'tokens' differs"):
        vit.compiled("tensorrt")
    gpu.full = True
    with pytest.raises(KemoError, match=r"no room.*out of memory"):
        vit.compiled("tensorrt")
    trt.__version__ = "8.6.1"
    with pytest.raises(KemoError, match=r"10 or 11, not 8\.6\.1"):
        vit.compiled("tensorrt")
    assert not list(cache_dir().rglob("*.plan"))


@newest
def test_ctrl_c_cancels_a_build_and_leaves_nothing(trt, vit, monkeypatch):
    monkeypatch.setattr("tqdm.tqdm.update", lambda *_: signal.raise_signal(signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with pytest.raises(KeyboardInterrupt):
        vit.compiled("tensorrt")
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert not trt.built
    assert not list(cache_dir().rglob("*tensorrt*"))


@newest
def test_the_doctor_tells_what_starts_from_what_is_installed(trt, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    findings = {finding.device: finding for finding in examine_engines()}
    assert findings["engine tensorrt"].detail.startswith("starts on NVIDIA H100: version 11.1")
    assert not findings["engine tensorrt"].next_step
    assert "cannot use this GPU" in findings["engine torch-cuda"].detail
    assert findings["engine torch-cuda"].next_step
