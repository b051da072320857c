"""An encoder's own torch module: compiled into a CUDA graph, or run eagerly on the CPU as a reference."""

import copy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from kemo_ros.runtime.cuda_graph import Graphed, compile_layers
from kemo_ros.runtime.engines.interface import EMBEDDING, FP32, IMAGES, TOKENS, Backend, Model, Runner

_DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, FP32: torch.float32}


def own_copy(model: Model, device: str) -> nn.Module:
    """In FP32. The policy may still be using the original."""
    assert model.module
    return copy.deepcopy(model.module()).to(device, torch.float32).requires_grad_(False).eval()


def named(results: Tensor | tuple[Tensor, ...]) -> dict[str, Tensor]:
    return dict(
        zip((TOKENS, EMBEDDING), (results,) if isinstance(results, Tensor) else results, strict=False)
    )


class Mixed:
    """Linear layers and attention in `precision`; normalisation and the residual stream in FP32."""

    def __init__(self, model: Model, precision: str, device: str) -> None:
        self.module, self._dtype, self._device = own_copy(model, device), _DTYPES[precision], device
        for layer in self.module.modules():
            if isinstance(layer, nn.Linear):
                layer.to(self._dtype)  # once, where autocast would at every call
            elif isinstance(layer, nn.Conv2d):  # the patch embedding, whose type the stream keeps
                layer.register_forward_hook(lambda layer, inputs, output: output.float())

    def __call__(self, images: Tensor) -> dict[str, Tensor]:
        reduced = self._dtype != torch.float32
        with torch.no_grad(), torch.autocast(self._device, self._dtype, reduced, cache_enabled=False):
            return {name: tensor.float().contiguous() for name, tensor in named(self.module(images)).items()}


def _blank(model: Model) -> Tensor:
    return torch.zeros(model.batch, model.image_px, model.image_px, 3, dtype=torch.uint8)


class _Eager(Runner):
    def __init__(self, model: Model) -> None:
        self._forward, self._images = Mixed(model, FP32, "cpu"), _blank(model)
        self.inputs, self.outputs = {IMAGES: self._images.numpy()}, {}

    def execute(self) -> None:
        for name, tensor in self._forward(self._images).items():
            np.copyto(self.outputs.setdefault(name, tensor.numpy()), tensor.numpy())


class _Replayed(Runner):
    def __init__(self, model: Model, precision: str) -> None:
        forward, self._stream = Mixed(model, precision, "cuda"), torch.cuda.Stream()
        compile_layers(forward.module)
        self._forward = Graphed(lambda inputs: forward(inputs[IMAGES]))
        self._images = {IMAGES: _blank(model).pin_memory()}
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            results = self._forward(self._images)
        torch.cuda.synchronize()
        self._results = {name: torch.zeros(tensor.shape).pin_memory() for name, tensor in results.items()}
        self.inputs = {IMAGES: self._images[IMAGES].numpy()}
        self.outputs = {name: tensor.numpy() for name, tensor in self._results.items()}

    def execute(self) -> None:
        with torch.cuda.stream(self._stream):
            for name, tensor in self._forward(self._images).items():
                self._results[name].copy_(tensor, non_blocking=True)
        self._stream.synchronize()


class OnCpu(Backend):
    version = str(torch.__version__)

    def start(self, model: Model, precision: str, built: Path, threads: int) -> Runner:
        return _Eager(model)  # torch's threads are the whole process's


class OnCuda(Backend):
    version = str(torch.__version__)

    def __init__(self) -> None:
        if not torch.cuda.is_available():
            raise RuntimeError(f"torch {self.version} cannot use this GPU")

    def precisions(self) -> tuple[str, ...]:
        return ("fp16", "bf16", FP32) if torch.cuda.is_bf16_supported(False) else ("fp16", FP32)

    def start(self, model: Model, precision: str, built: Path, threads: int) -> Runner:
        return _Replayed(model, precision)
