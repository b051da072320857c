"""Turns torch modules into ONNX graphs. Only training and first-use compilation import this."""

import contextlib
import json
import logging
import struct
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn


def trace(
    module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str], any_batch: bool
) -> onnx.ModelProto:
    """Export unoptimised, so that weights keep their names and values. Engines optimise on loading."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    shapes: Any = [{0: "batch"}] * len(inputs) if any_batch else None
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(None):
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=shapes,
            opset_version=20,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # Stack traces would carry this computer's paths into a file that gets shared.
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        item.ClearField("metadata_props")
    return model


def point_at_weights(model: onnx.ModelProto, weights: Path, prefix: str) -> None:
    """Replace the graph's copy of each weight by a reference into a float16 safetensors file beside it.

    A weight is named `prefix` plus its name in that file.
    """
    with weights.open("rb") as file:
        (header_bytes,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(header_bytes))
    casts = []
    for tensor in model.graph.initializer:
        entry = header.get(tensor.name.removeprefix(prefix))
        if entry is None or entry["dtype"] != "F16":
            continue
        first, last = entry["data_offsets"]
        casts.append(helper.make_node("Cast", [f"{tensor.name}.f16"], [tensor.name], to=TensorProto.FLOAT))
        tensor.name, tensor.data_type, tensor.data_location = (
            casts[-1].input[0],
            TensorProto.FLOAT16,
            TensorProto.EXTERNAL,
        )
        tensor.ClearField("raw_data")
        for key, value in {
            "location": weights.name,
            "offset": 8 + header_bytes + first,
            "length": last - first,
        }.items():
            tensor.external_data.add(key=key, value=str(value))
    nodes = [*casts, *model.graph.node]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
