import numpy as np
import onnx
import pytest

from kemo_ros.errors import FileError, KemoError
from kemo_ros.runtime import engine
from kemo_ros.runtime.engine import Engine


@pytest.fixture
def graph(tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "_has_nvidia_driver", lambda: False)
    text = '<ir_version: 9, opset_import: ["" : 20]> square (float[2] x) => (float[2] y) { y = Mul(x, x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "square.onnx")
    return tmp_path / "square.onnx"


def test_auto_is_the_cpu_without_a_gpu(graph):
    running = Engine(graph)
    assert running.name == "onnxruntime-cpu"
    assert running.run({"x": np.array([2, 3], np.float32)})["y"].tolist() == [4, 9]


def test_a_named_engine_is_never_replaced(graph):
    with pytest.raises(KemoError, match="no NVIDIA GPU"):
        Engine(graph, "onnxruntime-cuda")
    with pytest.raises(KemoError, match="did you mean 'onnxruntime-cpu'"):
        Engine(graph, "onnxruntime_cpu")


def test_a_file_that_is_no_graph_is_named(graph):
    graph.write_text("not a graph")
    with pytest.raises(FileError, match=r"square\.onnx: does not load"):
        Engine(graph)
