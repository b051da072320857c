"""ONNX Runtime, on the CPU and on CUDA."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from kemo_ros.errors import FileError, needs_extra
from kemo_ros.runtime.engines.interface import FP32, Backend, Model, Runner

# It reports to Microsoft unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
from onnxruntime import OrtValue
from onnxruntime.datasets import get_example

_GRAPH = "model.onnx"
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_DTYPES = {"float": "float32", "double": "float64"}


def example_graph() -> Path:
    """A sigmoid."""
    return Path(get_example("sigmoid.onnx"))


def _options(batch: int, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("batch", batch)
    return options


def _fold(graph: Path, batch: int, folder: Path) -> Path:
    options = _options(batch, 0)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folder / _GRAPH)
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "model.data")
    # That fusion's reshapes would hide attention from TensorRT's own.
    onnxruntime.InferenceSession(graph, options, [_CPU], disabled_optimizers=["MatMulAddFusion"])
    return folder / _GRAPH


def write_plain(model: Model, precision: str, folder: Path) -> Path:
    """The graph in standard operators, with fixed shapes, constants folded, and `precision` in its types."""
    # Twice, since functions such as CastLike are expanded only after the folding.
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path = _fold(_fold(model.graph(), model.batch, Path(scratch)), model.batch, folder)
    if precision != FP32:
        with needs_extra("train"):
            from kemo_ros.runtime.engines.half import rewrite_in_half
        rewrite_in_half(path, precision)
    return path


class _Bound(Runner):
    def __init__(self, session: Any) -> None:
        self._session, self._binding = session, session.io_binding()
        self.inputs = {}
        for item in session.get_inputs():
            kind = item.type.removeprefix("tensor(").removesuffix(")")
            self.inputs[item.name] = np.zeros(item.shape, _DTYPES.get(kind, kind))


class _CpuRunner(_Bound):
    def __init__(self, session: Any) -> None:
        super().__init__(session)
        names = [output.name for output in session.get_outputs()]
        self.outputs = dict(zip(names, map(np.array, session.run(None, self.inputs)), strict=True))
        # On the CPU an OrtValue is a view of its array.
        for name, array in self.inputs.items():
            self._binding.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(array))
        for name, array in self.outputs.items():
            self._binding.bind_ortvalue_output(name, OrtValue.ortvalue_from_numpy(array))

    def execute(self) -> None:
        self._session.run_with_iobinding(self._binding)


class _CudaRunner(_Bound):
    def __init__(self, session: Any) -> None:
        super().__init__(session)
        # A CUDA graph belongs to the thread that captured it.
        self._thread = ThreadPoolExecutor(1)
        self._thread.submit(self._bind).result()
        self.execute()  # captures

    def _bind(self) -> None:
        uncaptured = onnxruntime.RunOptions()
        uncaptured.add_run_config_entry("gpu_graph_id", "-1")
        names = [output.name for output in self._session.get_outputs()]
        results = self._session.run(None, self.inputs, uncaptured)
        self.outputs = dict(zip(names, map(np.array, results), strict=True))
        self._uploads, self._downloads = [], []
        for name, array in self.inputs.items():
            on_gpu = OrtValue.ortvalue_from_numpy(array, "cuda", 0)
            self._binding.bind_ortvalue_input(name, on_gpu)
            self._uploads.append((on_gpu, array))
        for name, array in self.outputs.items():
            on_gpu = OrtValue.ortvalue_from_numpy(array, "cuda", 0)
            self._binding.bind_ortvalue_output(name, on_gpu)
            self._downloads.append((OrtValue.ortvalue_from_numpy(array), on_gpu))

    def _execute(self) -> None:
        for on_gpu, array in self._uploads:
            on_gpu.update_inplace(array)
        self._binding.synchronize_inputs()
        self._session.run_with_iobinding(self._binding)
        for on_host, on_gpu in self._downloads:
            on_host.update_inplace(on_gpu)

    def execute(self) -> None:
        self._thread.submit(self._execute).result()


class OnCpu(Backend):
    version = onnxruntime.__version__

    def start(self, model: Model, precision: str, built: Path, threads: int) -> Runner:
        graph, options = model.graph(), _options(model.batch, threads)
        try:
            session = onnxruntime.InferenceSession(graph, options, [_CPU], enable_fallback=0)
        except Exception as error:  # its errors share no base class
            raise FileError(graph, f"does not load: {str(error).splitlines()[0]}") from error
        return _CpuRunner(session)


class OnCuda(Backend):
    version = onnxruntime.__version__

    def precisions(self) -> tuple[str, ...]:
        return ("fp16", FP32)

    def build(self, model: Model, precision: str, out: Path) -> None:
        write_plain(model, precision, out)

    def start(self, model: Model, precision: str, built: Path, threads: int) -> Runner:
        with redirect_stdout(None):  # it prints each library that it misses
            onnxruntime.preload_dlls()  # those that pip installed are not on the loader's path
        # Capturing also refuses a graph with any part left on the CPU.
        provider = (_CUDA, {"enable_cuda_graph": "1", "use_tf32": "0"})
        options = _options(model.batch, threads)
        session = onnxruntime.InferenceSession(built / _GRAPH, options, [provider], enable_fallback=0)
        if session.get_providers()[0] != _CUDA:
            raise RuntimeError("its CUDA and cuDNN libraries did not load")
        return _CudaRunner(session)
