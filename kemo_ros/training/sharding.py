"""FSDP: each process keeps a share of every weight."""

import copy
from collections import Counter

import torch
from torch import Tensor, distributed, nn

_OWN_UNIT_FROM_WEIGHTS = 2**20


def sharded_twin(model: nn.Module, device: torch.device) -> nn.Module:
    """A twin, since sharding cannot be undone and `model` is still to be exported.

    Each large layer is gathered only while it runs. Accelerate would wrap whole transformer blocks, but
    pi0.5 and SmolVLA never call theirs: they call the layers inside.
    """
    from torch.distributed.fsdp import fully_shard  # takes a second to import

    views = {id(weight): nn.Parameter(weight.data, weight.requires_grad) for weight in model.parameters()}
    twin = copy.deepcopy(model, views)
    mesh = distributed.device_mesh.init_device_mesh(device.type, (distributed.get_world_size(),))
    owners = Counter(id(weight) for module in twin.modules() for weight in module.parameters(recurse=False))
    for layer in twin.modules():
        if (
            isinstance(layer, nn.Linear | nn.Embedding)
            and layer.weight.numel() >= _OWN_UNIT_FROM_WEIGHTS
            and owners[id(layer.weight)] == 1
        ):
            # A layer gives a view, which loses FSDP's hook if it is changed in place, as SmolVLA does.
            layer.register_forward_hook(lambda _layer, _inputs, output: output.clone())
            fully_shard(layer, mesh=mesh, reshard_after_forward=True)
    # The rest too is let go after each pass, or a pass with no gradients would leave it gathered.
    fully_shard(twin, mesh=mesh, reshard_after_forward=True)
    return twin


def whole(tensor: Tensor) -> Tensor:
    """Every process must ask for the same tensors in the same order."""
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


def placed_like(values: Tensor, like: Tensor) -> Tensor:
    """The inverse of `whole`."""
    if not hasattr(like, "full_tensor"):
        return values.to(like.device, copy=True)
    share = distributed.tensor.distribute_tensor(
        values,
        like.device_mesh,  # type: ignore[attr-defined]
        like.placements,  # type: ignore[attr-defined]
        src_data_rank=None,
    )
    return share.clone()
