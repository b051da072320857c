"""The engines by name. A library is imported only when its engine is used."""

import importlib
import importlib.util
import platform
from dataclasses import dataclass
from pathlib import Path

from kemo_ros.errors import KemoError, unknown
from kemo_ros.runtime.engines import cuda
from kemo_ros.runtime.engines.interface import FP32, Backend, Model


@dataclass(frozen=True)
class Kind:
    name: str
    library: str
    backend: str  # module and class, in this folder
    on_gpu: bool
    precisions: tuple[str, ...] = (FP32,)

    def installation(self) -> tuple[str, int] | None:
        """Changes when the library is upgraded, and is known without importing it."""
        spec = importlib.util.find_spec(self.library)
        return (spec.origin, Path(spec.origin).stat().st_mtime_ns) if spec and spec.origin else None

    def device(self) -> object:
        if self.on_gpu:
            return cuda.gpu()
        from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

        return platform.machine(), [name for name, present in __cpu_features__.items() if present]

    def obstacle(self, model: Model | None = None) -> str:
        """Why it is not worth trying, if so."""
        if self.on_gpu and not cuda.gpu():
            return "no NVIDIA GPU and driver were found"
        if not self.installation():
            return f"{self.library} is not installed (pip install {self.library})"
        if self.library == "torch" and model and not model.module:
            return "it runs DINOv2, pi0.5 and SmolVLA, and a compact model is ONNX graphs"
        return ""

    def load(self) -> Backend:
        module, name = self.backend.split(".")
        return getattr(importlib.import_module(f"{__package__}.{module}"), name)()


# The two that accuracy is measured against.
GRAPH_REFERENCE = Kind("onnxruntime-cpu", "onnxruntime", "onnx_runtime.OnCpu", False)
MODULE_REFERENCE = Kind("torch-cpu", "torch", "torch_graphs.OnCpu", False)
KINDS = {
    kind.name: kind
    for kind in (
        Kind("tensorrt", "tensorrt", "tensor_rt.TensorRt", True, ("fp16", "bf16", FP32)),
        Kind("onnxruntime-cuda", "onnxruntime", "onnx_runtime.OnCuda", True, ("fp16", FP32)),
        Kind("torch-cuda", "torch", "torch_graphs.OnCuda", True, ("fp16", "bf16", FP32)),
        Kind("openvino", "openvino", "open_vino.OpenVino", False, ("int8", "bf16", FP32)),
        # OpenVINO fits it, and ONNX Runtime runs it.
        Kind("onnxruntime-int8", "openvino", "onnx_int8.OnCpu", False, ("int8",)),
        GRAPH_REFERENCE,
        MODULE_REFERENCE,
    )
}


def parse_engine(request: str) -> tuple[str, str]:
    """The name and the precision, or "", in `auto`, `tensorrt` or `tensorrt:fp16`."""
    name, colon, precision = request.partition(":")
    if name != "auto" and name not in KINDS:
        raise KemoError(unknown("engine", name, ["auto", *KINDS]))
    valid = KINDS[name].precisions if name in KINDS else (FP32,)
    if colon and precision not in valid:
        raise KemoError(f"engine {name} has no precision {precision!r:.80}; choose from {', '.join(valid)}")
    return name, precision
