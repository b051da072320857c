"""A torch function as CUDA graphs: one launch a call, in place of thousands."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

Tensors = Mapping[str, Tensor]
_WARM_UP_RUNS = 2


def compile_layers(module: nn.Module) -> None:
    """Fuses the small kernels of its repeated layers. They share one compilation, which takes seconds."""
    for child in module.children():
        if isinstance(module, nn.ModuleList):
            child.compile()
        else:
            compile_layers(child)


class Graphed:
    """Records `function` once for each set of input names and shapes. Each call reuses its results.

    Inputs may be on the CPU.
    """

    def __init__(self, function: Callable[[Tensors], Tensors]) -> None:
        self._function, self._pool = function, torch.cuda.graph_pool_handle()
        self._graphs: dict[object, tuple[torch.cuda.CUDAGraph, Tensors, Tensors]] = {}

    def __call__(self, inputs: Tensors) -> Tensors:
        signature = tuple((name, tensor.shape, tensor.dtype) for name, tensor in inputs.items())
        if signature not in self._graphs:
            self._graphs[signature] = self._record(inputs)
        graph, fixed, outputs = self._graphs[signature]
        for name, tensor in inputs.items():
            fixed[name].copy_(tensor, non_blocking=True)
        graph.replay()
        return outputs

    def _record(self, inputs: Tensors) -> tuple[torch.cuda.CUDAGraph, Tensors, Tensors]:
        inputs = {name: tensor.to("cuda", copy=True) for name, tensor in inputs.items()}
        # Libraries allocate their workspaces on first use, which a recording cannot hold.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_RUNS):
                self._function(inputs)
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._pool, capture_error_mode="thread_local"):
            outputs = self._function(inputs)
        return graph, inputs, outputs
