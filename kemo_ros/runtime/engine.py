"""Runs ONNX graphs, on exactly the engine that was asked for."""

import ctypes
import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnxruntime

from kemo_ros.errors import FileError, KemoError, unknown

_PROVIDERS = {"onnxruntime-cuda": "CUDAExecutionProvider", "onnxruntime-cpu": "CPUExecutionProvider"}
ENGINES = ("auto", *_PROVIDERS)
_log = logging.getLogger(__name__)


def _has_nvidia_driver() -> bool:
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


class Engine:
    """`threads` is 1 in the live graph, where other processes need the cores; 0 means all of them."""

    def __init__(self, graph: Path, name: str = "auto", threads: int = 1) -> None:
        if name not in ENGINES:
            raise KemoError(unknown("engine", name, ENGINES))
        if name == "auto" and _has_nvidia_driver():
            try:
                self._start(graph, "onnxruntime-cuda", threads)
            except KemoError as error:
                _log.warning("%s; using the CPU", error)
            else:
                return
        self._start(graph, "onnxruntime-cpu" if name == "auto" else name, threads)

    def _start(self, graph: Path, name: str, threads: int) -> None:
        provider = _PROVIDERS[name]
        if provider != "CPUExecutionProvider" and not _has_nvidia_driver():
            raise KemoError(f"engine {name} cannot start: no NVIDIA GPU and driver were found")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(graph, options, [provider], enable_fallback=0)
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise FileError(graph, f"does not load in {name}: {str(error).splitlines()[0]}") from error
        if self._session.get_providers()[0] != provider:
            raise KemoError(f"engine {name} cannot start: its CUDA and cuDNN libraries did not load")
        self.name = name
        self._outputs = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return dict(zip(self._outputs, self._session.run(None, inputs), strict=True))
