"""TensorRT 10 and 11, through the calls that both have. Precision comes from the graph's own types."""

import logging
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
import tensorrt as trt
from tqdm import tqdm

from kemo_ros.runtime.engines import cuda
from kemo_ros.runtime.engines.interface import FP32, Backend, Model, Runner
from kemo_ros.runtime.engines.onnx_runtime import write_plain

_PLAN = "model.plan"
_log = logging.getLogger(__name__)


class _Logger(trt.ILogger):
    """TensorRT fails by returning None or False, and gives the cause only here."""

    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self.errors: list[str] = []

    def log(self, severity: Any, message: str) -> None:
        if severity in (trt.ILogger.Severity.INTERNAL_ERROR, trt.ILogger.Severity.ERROR):
            self.errors.append(message)

    def failure(self, what: str) -> RuntimeError:
        causes, self.errors = self.errors, []
        return RuntimeError(": ".join([what, *causes[:2]]))


_LOGGER = _Logger()  # TensorRT keeps the first that it is given, for the life of the process


class _Progress(trt.IProgressMonitor):
    def __init__(self) -> None:
        trt.IProgressMonitor.__init__(self)
        self._bars: dict[str, tqdm] = {}
        self._interrupted = False

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Ctrl-C would be raised inside a callback, where the bindings swallow it."""
        main = threading.current_thread() is threading.main_thread()
        if ours := main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, lambda *_: setattr(self, "_interrupted", True))
        try:
            yield
        finally:
            if ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)
        if self._interrupted:
            raise KeyboardInterrupt

    def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
        self._bars[phase_name] = tqdm(desc=phase_name, total=num_steps, leave=False, delay=1, disable=None)

    def step_complete(self, phase_name: str, step: int) -> bool:
        bar = self._bars[phase_name]
        bar.update(step + 1 - bar.n)
        return not self._interrupted  # False cancels the build

    def phase_finish(self, phase_name: str) -> None:
        self._bars.pop(phase_name).close()


class _Runner(Runner):
    """One CUDA graph holds the upload, the network and the download."""

    def __init__(self, driver: cuda.Driver, plan: bytes) -> None:
        self._driver = driver
        # A context keeps its engine alive, and that its runtime.
        engine = trt.Runtime(_LOGGER).deserialize_cuda_engine(plan)
        if engine is None:
            raise _LOGGER.failure("the compiled engine does not load")
        self._context = engine.create_execution_context()
        if self._context is None:
            raise _LOGGER.failure("the GPU has no room for the engine")
        self._stream = driver.get(c_void_p, "cuStreamCreate", cuda.STREAM_NON_BLOCKING)
        driver.free_with(self, "cuStreamDestroy_v2", self._stream)
        self.inputs, self.outputs, self._addresses = {}, {}, {}
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            shape, dtype = tuple(engine.get_tensor_shape(name)), trt.nptype(engine.get_tensor_dtype(name))
            side = self.inputs if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT else self.outputs
            side[name] = driver.pinned(shape, np.dtype(dtype))
            self._addresses[name] = address = driver.get(c_uint64, "cuMemAlloc_v2", side[name].nbytes)
            driver.free_with(self, "cuMemFree_v2", address)
            if not self._context.set_tensor_address(name, address):
                raise _LOGGER.failure(f"'{name}' cannot be bound")
        self._enqueue()  # the first run sets things up, which a capture forbids
        driver.call("cuStreamSynchronize", self._stream)
        self._graph = self._capture()

    def _enqueue(self) -> None:
        call, stream = self._driver.call, self._stream
        for name, array in self.inputs.items():
            call("cuMemcpyHtoDAsync_v2", self._addresses[name], array.ctypes.data, array.nbytes, stream)
        if not self._context.execute_async_v3(stream):
            raise _LOGGER.failure("the engine does not run")
        for name, array in self.outputs.items():
            call("cuMemcpyDtoHAsync_v2", array.ctypes.data, self._addresses[name], array.nbytes, stream)

    def _capture(self) -> int | None:
        driver, graph = self._driver, c_void_p()
        driver.call("cuStreamBeginCapture_v2", self._stream, cuda.CAPTURE_THREAD_LOCAL)
        try:
            try:
                self._enqueue()
            finally:
                driver.call("cuStreamEndCapture", self._stream, byref(graph))
            executable = driver.get(c_void_p, "cuGraphInstantiateWithFlags", graph, 0)
        except RuntimeError as error:  # some layers wait for the GPU; the context stays usable
            _log.warning("TensorRT runs without a CUDA graph, which is slower: %s", error)
            return None
        finally:
            if graph:
                driver.call("cuGraphDestroy", graph)
        driver.free_with(self, "cuGraphExecDestroy", executable)
        return executable

    def execute(self) -> None:
        self._driver.enter()
        if self._graph:
            self._driver.call("cuGraphLaunch", self._graph, self._stream)
        else:
            self._enqueue()
        self._driver.call("cuStreamSynchronize", self._stream)


class TensorRt(Backend):
    def __init__(self) -> None:
        self.version = trt.__version__
        if self.version.split(".")[0] not in ("10", "11"):
            raise RuntimeError(f"it needs TensorRT 10 or 11, not {self.version}")
        driver = cuda.driver()
        assert driver
        self._driver = driver
        driver.enter()

    def precisions(self) -> tuple[str, ...]:
        return ("fp16", "bf16", FP32)

    def build(self, model: Model, precision: str, out: Path) -> None:
        _LOGGER.errors.clear()
        builder = trt.Builder(_LOGGER)
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, _LOGGER)  # owns the weights until the build ends
        config = builder.create_builder_config()
        config.clear_flag(trt.BuilderFlag.TF32)  # on by default, and no more exact than FP16
        config.progress_monitor = progress = _Progress()
        with tempfile.TemporaryDirectory(dir=out) as scratch:
            if not parser.parse_from_file(str(write_plain(model, precision, Path(scratch)))):
                _LOGGER.errors[:0] = [parser.get_error(index).desc() for index in range(parser.num_errors)]
                raise _LOGGER.failure("the graph does not parse")
            with progress.interruptible():
                plan = builder.build_serialized_network(network, config)
        if plan is None:
            raise _LOGGER.failure("the build failed")
        (out / _PLAN).write_bytes(plan)

    def start(self, model: Model, precision: str, built: Path, threads: int) -> Runner:
        _LOGGER.errors.clear()
        return _Runner(self._driver, (built / _PLAN).read_bytes())
