"""An encoder's own torch module: replayed as a CUDA graph, or eagerly on the CPU as a reference."""

import copy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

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
        self._module, self._dtype, self._device = own_copy(model, device), _DTYPES[precision], device
        for layer in self._module.modules():
            if isinstance(layer, nn.Linear):
                layer.to(self._dtype)  # once, where autocast would at every call
            elif isinstance(layer, nn.Conv2d):  # the patch embedding, whose type the stream keeps
                layer.register_forward_hook(lambda layer, inputs, output: output.float())

    def __call__(self, images: Tensor) -> dict[str, Tensor]:
        reduced = self._dtype != torch.float32
        with torch.no_grad(), torch.autocast(self._device, self._dtype, reduced, cache_enabled=False):
            return {name: tensor.float() for name, tensor in named(self._module(images)).items()}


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
        self._forward = Mixed(model, precision, "cuda")  # the graph points into its weights
        self._host_images = _blank(model).pin_memory()
        self._images = self._host_images.cuda()
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            with torch.cuda.stream(self._stream):
                for _ in range(3):  # libraries set themselves up, which a capture forbids
                    self._forward(self._images)
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._results = {name: t.contiguous() for name, t in self._forward(self._images).items()}
        self._host_results = {name: torch.zeros(t.shape).pin_memory() for name, t in self._results.items()}
        self.inputs = {IMAGES: self._host_images.numpy()}
        self.outputs = {name: tensor.numpy() for name, tensor in self._host_results.items()}

    def execute(self) -> None:
        with torch.cuda.stream(self._stream):
            self._images.copy_(self._host_images, non_blocking=True)
            self._graph.replay()
            for name, tensor in self._results.items():
                self._host_results[name].copy_(tensor, non_blocking=True)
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
