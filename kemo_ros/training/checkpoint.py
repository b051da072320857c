"""What a killed run resumes from: one safetensors file, of only what training changes.

It is written and read a tensor at a time, and is the same file for any number of processes.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from kemo_ros.errors import FileError
from kemo_ros.files import staged
from kemo_ros.training.processes import is_main
from kemo_ros.training.sharding import placed_like, whole

_FORMAT_VERSION = "2"
_TYPE_NAMES = {
    torch.float64: "F64",
    torch.float32: "F32",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    torch.int64: "I64",
    torch.int32: "I32",
    torch.int16: "I16",
    torch.int8: "I8",
    torch.uint8: "U8",
    torch.bool: "BOOL",
}


def check_resumable(path: Path, identity: Mapping[str, object]) -> bool:
    """Whether there is a checkpoint. One from a different run is an error."""
    if not path.exists():
        return False
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
        saved = _flat(json.loads(metadata["identity"]))
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise FileError(path, "is damaged; delete it to start again") from error
    if metadata.get("format_version") != _FORMAT_VERSION:
        raise FileError(path, "was written by another release of kemo_ros; choose a new folder")
    wanted = _flat(json.loads(json.dumps(identity)))
    for key in (*wanted, *saved):
        if saved.get(key) != wanted.get(key):
            cause = f"was trained with {key} {saved.get(key)}, not {wanted.get(key)}; choose a new folder"
            raise FileError(path, cause)
    return True


def protect_result(result: Path, checkpoint: Path) -> None:
    """Without its checkpoint, a finished run would start again and overwrite what it made."""
    if result.exists() and not checkpoint.exists():
        raise FileError(result.parent, "holds a finished run, whose checkpoint is gone; choose a new folder")


def changing(model: nn.Module) -> dict[str, Tensor]:
    """The weights that train, and buffers such as running means."""
    stored = model.state_dict()
    trained: dict[str, Tensor] = {
        name: weight for name, weight in model.named_parameters() if weight.requires_grad
    }
    return trained | {name: buffer for name, buffer in model.named_buffers() if name in stored}


def save(
    path: Path,
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    identity: Mapping[str, object],
    progress: Mapping[str, Any],
) -> None:
    """Every process calls this, and the main one writes."""
    tensors = {}
    for name, tensor in changing(model).items():
        tensors[f"model/{name}"] = tensor
        tensors |= {f"{kind}/{name}": state for kind, state in optimiser.state.get(tensor, {}).items()}
    if not is_main():
        for tensor in tensors.values():
            whole(tensor.detach())
        return
    metadata = {"identity": json.dumps(identity), "progress": json.dumps(progress)}
    # safetensors' own writer wants every tensor in main memory at once: 36 GB for pi0.5.
    with staged(path) as draft, draft.open("wb") as file:
        file.write(_header(tensors, metadata | {"format_version": _FORMAT_VERSION}))
        for tensor in tensors.values():
            file.write(whole(tensor.detach()).cpu().contiguous().view(-1).view(torch.uint8).numpy().data)


@torch.no_grad()
def restore(path: Path, model: nn.Module, optimiser: torch.optim.Optimizer) -> dict[str, Any]:
    """Returns the `progress` that was saved."""
    tensors = changing(model)
    with safe_open(path, "pt", backend="pread") as file:
        shapes = {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118 (not a dict)
        saved = {key.removeprefix("model/"): shapes[key] for key in shapes if key.startswith("model/")}
        if saved != {name: list(tensor.shape) for name, tensor in tensors.items()}:
            raise FileError(path, "holds the weights of a different model; choose a new folder")
        for key in shapes:
            kind, _, name = key.partition("/")
            tensor, values = tensors[name], file.get_tensor(key)
            placed = values.to(tensor.device) if kind == "step" else placed_like(values, tensor)
            if kind == "model":
                tensor.copy_(placed)
            else:  # the fused optimiser takes the state to be laid out as its weight is
                state = placed if kind == "step" else torch.empty_like(tensor).copy_(placed)
                optimiser.state[tensor][kind] = state
        return json.loads(file.metadata()["progress"])


def _header(tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> bytes:
    entries: dict[str, object] = {"__metadata__": metadata}
    end = 0
    for name, tensor in tensors.items():
        start, end = end, end + tensor.numel() * tensor.element_size()
        entries[name] = {
            "dtype": _TYPE_NAMES[tensor.dtype],
            "shape": list(tensor.shape),
            "data_offsets": [start, end],
        }
    text = json.dumps(entries).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def _flat(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys as `outer.inner`, so that a message can name the one that differs."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
