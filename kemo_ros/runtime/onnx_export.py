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
from onnxscript import opset20
from torch import Tensor, nn

from kemo_ros.runtime.engines.interface import IMAGES, Model
from kemo_ros.runtime.engines.torch_graphs import named, own_copy


def trace(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    any_batch: bool,
    translations: dict[Any, Any] | None = None,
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
            custom_translation_table=translations,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # Stack traces would carry this computer's paths into a file that gets shared.
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        item.ClearField("metadata_props")
    return model


def export_encoder(model: Model, out: Path) -> None:
    """For any number of cameras, with its weights in a file beside it."""
    module = own_copy(model, "cpu")
    images = torch.zeros(2, model.image_px, model.image_px, 3, dtype=torch.uint8)
    with _MaskWatch() as watch:
        outputs = list(named(module(images)))
    plain = None if watch.masked else {torch.ops.aten.scaled_dot_product_attention.default: _plain_attention}
    graph = trace(module, {IMAGES: images}, outputs, any_batch=True, translations=plain)
    onnx.save(graph, out, save_as_external_data=True, location=out.with_suffix(".data").name)


class _MaskWatch(torch.overrides.TorchFunctionMode):
    """Notes whether any attention in an eager run is more than every token seeing every other."""

    masked = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is nn.functional.scaled_dot_product_attention:
            given = dict(zip(("attn_mask", "dropout_p", "is_causal"), args[3:], strict=False)) | kwargs
            mask = given.get("attn_mask")
            hides = mask is not None and not bool((mask if mask.dtype == torch.bool else mask == 0).all())
            self.masked |= hides or bool(given.get("is_causal") or given.get("enable_gqa"))
            self.masked |= args[0].ndim != 4 if args else True
        # It runs attention out of this class's sight.
        self.masked |= func is nn.functional.multi_head_attention_forward
        return func(*args, **kwargs)


def _plain_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """The form that engines fuse. torch's own adds a mask and a test for NaN, which stop that."""
    scores = opset20.MatMul(query, opset20.Transpose(key, perm=[0, 1, 3, 2]))
    factor: Any = opset20.Constant(value_float=scale or query.shape[-1] ** -0.5)
    return opset20.MatMul(opset20.Softmax(opset20.Mul(scores, factor), axis=-1), value)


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
