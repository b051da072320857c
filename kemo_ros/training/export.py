"""Writes a trained compact policy as a bundle."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from safetensors.torch import save
from torch import Tensor, nn

from kemo_ros.files import staged
from kemo_ros.memory.reader import batch_of_one
from kemo_ros.policy.compact.family import FAMILY
from kemo_ros.policy.compact.instruction import FEATURES
from kemo_ros.policy.compact.model import CompactPolicy
from kemo_ros.policy.compact.vision import GRID, IMAGE_PX, WIDTH, global_embedding
from kemo_ros.runtime.bundle import ENCODER_GRAPH, MEMORY_GRAPH, POLICY_GRAPH, WEIGHTS
from kemo_ros.runtime.onnx_export import point_at_weights, trace
from kemo_ros.runtime.policy import WRITTEN
from kemo_ros.training.job import write_manifest


class _EncoderGraph(nn.Module):
    def __init__(self, policy: CompactPolicy) -> None:
        super().__init__()
        self.encoder = policy.encoder

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.encoder(images)
        return tokens, global_embedding(tokens)


class _PolicyGraph(nn.Module):
    def __init__(self, policy: CompactPolicy, names: list[str]) -> None:
        super().__init__()
        self.policy, self._names = policy, names

    def forward(
        self, tokens: Tensor, joints: Tensor, noise: Tensor, prefix: Tensor, weights: Tensor, *arrays: Tensor
    ) -> dict[str, Tensor]:
        memory = dict(zip(self._names, arrays, strict=True))
        instruction = memory.pop("instruction", None)
        return self.policy.plan(tokens, joints, memory, noise, (prefix, weights), instruction)


class _MemoryGraph(nn.Module):
    def __init__(self, policy: CompactPolicy, names: list[str]) -> None:
        super().__init__()
        self.policy, self._names = policy, names

    def forward(self, *arrays: Tensor) -> dict[str, Tensor]:
        written = self.policy.reader.write(dict(zip(self._names, arrays, strict=True)))
        return {WRITTEN + name: tensor for name, tensor in written.items()}


def half_weights(module: nn.Module) -> dict[str, Tensor]:
    return {
        name: (tensor.half() if tensor.is_floating_point() else tensor).cpu().contiguous()
        for name, tensor in module.state_dict().items()
    }


def export_bundle(policy: CompactPolicy, out: Path, **fields: Any) -> None:
    """`fields` are the manifest's, less those the policy itself decides. The manifest is written last."""
    policy = policy.cpu().eval()
    with staged(out / WEIGHTS) as draft:
        draft.write_bytes(save(half_weights(policy)))
    cameras, joints = len(fields["cameras"]), len(fields["joints"])
    writer = fields["memory"].method().writer(np.asarray, cameras, WIDTH)
    more = batch_of_one(writer.with_weights(policy.reader.write_arrays).recall.arrays)
    if fields.get("known_instructions"):
        more["instruction"] = torch.zeros(1, FEATURES)
    inputs = {
        "tokens": torch.zeros(1, cameras, GRID * GRID, WIDTH),
        "joints": torch.zeros(1, joints),
        "noise": torch.zeros(1, fields["chunk_rows"], joints),
        "prefix": torch.zeros(1, fields["chunk_rows"], joints),
        "prefix_weights": torch.zeros(1, fields["chunk_rows"]),
        **more,
    }
    images = {"images": torch.zeros(2, IMAGE_PX, IMAGE_PX, 3, dtype=torch.uint8)}
    graph = _PolicyGraph(policy, list(more))
    graphs = {
        ENCODER_GRAPH: trace(_EncoderGraph(policy), images, ["tokens", "embedding"], any_batch=True),
        POLICY_GRAPH: trace(graph, inputs, list(graph(*inputs.values())), any_batch=False),
    }
    if unwritten := batch_of_one(writer.unwritten()):
        step = _MemoryGraph(policy, list(unwritten))
        graphs[MEMORY_GRAPH] = trace(step, unwritten, list(step(*unwritten.values())), any_batch=False)
    for name, model in graphs.items():
        point_at_weights(model, out / WEIGHTS, prefix="policy.")
        with staged(out / name) as draft:
            onnx.save(model, draft)
    decided = {"image_px": IMAGE_PX, "token_width": WIDTH, "visual_filter": "encoder"}
    write_manifest(out, [WEIGHTS, *graphs], policy=FAMILY.name, **decided, **fields)
