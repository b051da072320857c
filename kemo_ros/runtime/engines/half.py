"""Puts 16-bit precision into a graph's types, which is the only way to ask TensorRT 11 for it.

Matrix products are halved, and so are the harmless steps between them, so that attention still fuses.
All else stays in FP32: normalisation, the patch embedding and hence the residual stream, and the outputs.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_TYPES = {"fp16": TensorProto.FLOAT16, "bf16": TensorProto.BFLOAT16}
_PRODUCTS = {"MatMul", "Gemm"}
# These follow their inputs. The number is how many inputs are data; any others are shapes.
_FOLLOWERS = {
    **dict.fromkeys(("Add", "Mul"), 2),
    **dict.fromkeys(("Gelu", "Relu", "Reshape", "Softmax", "Squeeze", "Transpose", "Unsqueeze"), 1),
}


def rewrite_in_half(path: Path, precision: str) -> None:
    """The graph's constants must have been folded."""
    model, half = onnx.load(path), _TYPES[precision]
    graph, dtype = model.graph, helper.tensor_dtype_to_np_dtype(half)
    constants = {tensor.name: tensor for tensor in graph.initializer}
    twins: dict[str, str] = {}  # the name of a value in 16 bits, by its name in 32
    missing: set[str] = set()  # values that exist only in 16 bits so far
    halved: set[str] = set()  # values that were computed in 16 bits
    nodes: list[onnx.NodeProto] = []

    def narrow(name: str) -> str:
        if name not in twins:
            twins[name] = f"{name}.{precision}"
            if name in constants:
                with np.errstate(over="ignore"):  # the accuracy check will tell
                    values = numpy_helper.to_array(constants[name]).astype(dtype)
                graph.initializer.append(numpy_helper.from_array(values, twins[name]))
            else:
                nodes.append(helper.make_node("Cast", [name], [twins[name]], to=half))
        return twins[name]

    def widen(name: str) -> None:
        if name in missing:
            missing.remove(name)
            nodes.append(helper.make_node("Cast", [twins[name]], [name], to=TensorProto.FLOAT))

    for node in graph.node:
        data = list(
            node.input if node.op_type in _PRODUCTS else node.input[: _FOLLOWERS.get(node.op_type, 0)]
        )
        variables = {name for name in data if name not in constants}
        # A square is the start of a normalisation that was written out, and would overflow.
        square = node.op_type == "Mul" and data[0] == data[1]
        if node.op_type in _PRODUCTS or (variables and variables <= halved and not square):
            node.input[: len(data)] = [name and narrow(name) for name in data]
            result = node.output[0]
            node.output[0] = twins[result] = f"{result}.{precision}"
            missing.add(result)
            halved.add(result)
        else:
            for name in node.input:
                widen(name)
        nodes.append(node)
    for output in graph.output:
        widen(output.name)

    graph.ClearField("node")
    graph.node.extend(nodes)
    graph.ClearField("value_info")
    used = {name for node in nodes for name in node.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used:
            del graph.initializer[index]
    data_file = path.with_suffix(".data")
    data_file.unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=True, location=data_file.name)
