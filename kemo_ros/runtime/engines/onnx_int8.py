"""The same 8-bit layers on ONNX Runtime, whose integer kernel is twice OpenVINO's on a CPU without VNNI."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from kemo_ros.runtime.engines import onnx_runtime
from kemo_ros.runtime.engines.int8 import SAFE_WEIGHT_LIMIT, Rounded, fit, has_vnni
from kemo_ros.runtime.engines.interface import FP32, Model, Runner
from kemo_ros.runtime.engines.open_vino import read_folded

_GRAPH = "int8.onnx"
_DOMAIN = "com.microsoft"


class OnCpu(onnx_runtime.OnCpu):
    def precisions(self) -> tuple[str, ...]:
        return ("int8",)

    def promising(self) -> tuple[str, ...]:
        return () if has_vnni() else self.precisions()

    def build(self, model: Model, precision: str, out: Path) -> None:
        plain = onnx_runtime.write_plain(model, FP32, out)
        graph = onnx.load(plain)
        layers = fit(read_folded(plain, model.batch), model.calibration, SAFE_WEIGHT_LIMIT)
        for file in out.iterdir():
            file.unlink()
        _rewrite(graph, layers)
        onnx.save(graph, out / _GRAPH, save_as_external_data=True, location="int8.data")

    def start(self, model: Model, precision: str, built: Path, threads: int) -> Runner:
        return super().start(replace(model, graph=lambda: built / _GRAPH), precision, built, threads)


def _rewrite(model: onnx.ModelProto, layers: list[Rounded]) -> None:
    graph, nodes = model.graph, list[onnx.NodeProto]()
    # A product is known by its result, whose name both libraries keep.
    products = {name: (layer, own) for layer in layers for name, own in layer.columns.items()}
    levels: dict[str, str] = {}

    def constant(array: np.ndarray, dtype: type = np.float32) -> str:
        name = f"int8.{len(graph.initializer)}"
        graph.initializer.append(numpy_helper.from_array(np.asarray(array, dtype), name))
        return name

    def add(kind: str, inputs: list[str]) -> str:
        nodes.append(helper.make_node(kind, inputs, [f"int8.value{len(nodes)}"]))
        return nodes[-1].output[0]

    one, zero = constant(np.array(1)), constant(np.array(0), np.uint8)
    for node in graph.node:
        if node.op_type != "MatMul" or node.output[0] not in products:
            nodes.append(node)
            continue
        (layer, own), source = products[node.output[0]], node.input[0]
        if source not in levels:
            # Quantising by channel is many times slower than scaling first.
            scaled = add("Mul", [source, constant(1 / layer.grid.step)])
            shifted = add("Add", [scaled, constant(-layer.grid.low / layer.grid.step)])
            levels[source] = add("QuantizeLinear", [shifted, one, zero])
        weights, scales = constant(layer.whole[:, own], np.int8), constant(layer.scales[own])
        inputs = [levels[source], weights, one, scales, "", "", constant(layer.offsets[own])]
        nodes.append(helper.make_node("MatMulIntegerToFloat", inputs, node.output, domain=_DOMAIN))
    used = {name for node in nodes for name in node.input}
    kept = [tensor for tensor in graph.initializer if tensor.name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))
    if _DOMAIN not in (opset.domain for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid(_DOMAIN, 1))
