"""OpenVINO on the CPU, for its bfloat16 and int8 kernels."""

import sys
import tempfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from kemo_ros.runtime.engines.interface import FP32, Backend, Model, Runner

# Importing its converter, which we never use, reports to Intel. OpenVINO does without a missing one.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]

import openvino as ov  # noqa: E402
from openvino import opset13 as ops  # noqa: E402
from openvino import passes  # noqa: E402

# The library is passed on, so that nothing else imports it.
__all__ = ["CORE", "OpenVino", "ops", "ov", "read_folded", "settings"]
_BLOB = "model.blob"
_PRECISE = {"Parameter", "MVN", "Convolution"}
# What follows those: the scaling of pixels, a normalisation's own weights, and biases.
_PRECISE_IN_TURN = {"Add", "Convert", "Divide", "Multiply", "Reshape", "Subtract", "Transpose"}
_MARK = "precise/"
# One for good. Each swaps in a signal stack, and freeing two out of order makes the next Ctrl-C a segfault.
CORE = ov.Core()


def settings(floats: str, threads: int) -> dict[str, Any]:
    return {
        "INFERENCE_PRECISION_HINT": floats,  # left alone, it picks bfloat16 unasked
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,  # or every node would take the same core
    }


def read_folded(path: Path, batch: int) -> Any:
    """With fixed shapes, and its constants folded."""
    graph = CORE.read_model(path)
    graph.reshape(
        {
            port: [size.get_length() if size.is_static else batch for size in port.partial_shape]
            for port in graph.inputs
        }
    )
    manager = passes.Manager()
    manager.register_pass(passes.ConstantFolding())
    manager.run_passes(graph)
    return graph


def _protect(graph: Any, scratch: Path) -> Path:
    """Keep normalisation and the patch embedding out of bfloat16. Only OpenVINO's own format can say so."""
    names: set[str] = set()
    for node in graph.get_ordered_ops():
        sources = [value.get_node() for value in node.input_values()]
        variables = {source.get_name() for source in sources if source.get_type_name() != "Constant"}
        kind = node.get_type_name()
        if kind in _PRECISE or (kind in _PRECISE_IN_TURN and variables and variables <= names):
            names.add(node.get_name())
            node.set_friendly_name(f"{_MARK}{node.get_name()}")
    path = scratch / "model.xml"
    ov.save_model(graph, path, compress_to_fp16=False)
    document = ElementTree.parse(path)
    for layer in document.iter("layer"):
        if layer.attrib["name"].startswith(_MARK) and layer.attrib["type"] != "Parameter":
            notes = layer.find("rt_info")
            notes = ElementTree.SubElement(layer, "rt_info") if notes is None else notes
            ElementTree.SubElement(notes, "attribute", name="precise", version="0")
    document.write(path)
    return path


class _Runner(Runner):
    def __init__(self, compiled: Any) -> None:
        self._request = request = compiled.create_infer_request()
        self.inputs, self.outputs = (
            {name: request.get_tensor(port).data for port in ports for name in port.names}
            for ports in (compiled.inputs, compiled.outputs)
        )

    def execute(self) -> None:
        self._request.infer(share_outputs=True)


class OpenVino(Backend):
    version = ov.__version__

    def __init__(self) -> None:
        self._bf16 = "BF16" in CORE.get_property("CPU", "OPTIMIZATION_CAPABILITIES")

    def precisions(self) -> tuple[str, ...]:
        return ("int8", "bf16", FP32) if self._bf16 else ("int8", FP32)

    def promising(self) -> tuple[str, ...]:
        from kemo_ros.runtime.engines.int8 import has_vnni

        return self.precisions() if has_vnni() else self.precisions()[1:]

    def _floats(self, precision: str) -> str:
        return "bf16" if self._bf16 and precision != FP32 else "f32"

    def build(self, model: Model, precision: str, out: Path) -> None:
        graph = read_folded(model.graph(), model.batch)
        if precision == "int8":
            from kemo_ros.runtime.engines.int8 import quantise

            quantise(graph, model.calibration)
        floats = self._floats(precision)
        with tempfile.TemporaryDirectory(dir=out) as scratch:
            if floats != "f32":
                graph = CORE.read_model(_protect(graph, Path(scratch)))
            compiled = CORE.compile_model(graph, "CPU", settings(floats, 1))
            (out / _BLOB).write_bytes(compiled.export_model().getbuffer())

    def start(self, model: Model, precision: str, built: Path, threads: int) -> Runner:
        blob = (built / _BLOB).read_bytes()
        return _Runner(CORE.import_model(blob, "CPU", settings(self._floats(precision), threads)))
