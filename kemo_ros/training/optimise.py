"""The optimisation loop, with checkpoints that a killed run resumes from."""

import ctypes
import json
import math
import platform
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from tqdm import tqdm

from kemo_ros.errors import FileError, KemoError
from kemo_ros.files import staged
from kemo_ros.training.schedule import Schedule

_CHECKPOINT_EVERY_S = 60.0
_FORMAT_VERSION = "1"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def pick_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())


def _keep_freed_memory() -> None:
    """glibc hands each step's tensors back to the kernel, and faulting them in again is slow."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)  # the most that it takes
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)


def optimise(
    model: nn.Module,
    loss_of: Callable[[np.random.Generator], Tensor],
    schedule: Schedule,
    checkpoint: Path,
    identity: dict[str, object],
) -> None:
    """Train `model` in place. `identity` is what must be unchanged for `checkpoint` to be resumed.

    Each step's randomness comes from the seed and the step alone, so resuming changes nothing.
    """
    _keep_freed_memory()
    torch.set_flush_denormal(True)  # late in a run they slow the CPU
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups: list[dict[str, Any]] = [
        {"params": [parameter for parameter in trained if parameter.ndim > 1]},
        {"params": [parameter for parameter in trained if parameter.ndim <= 1], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=schedule.weight_decay, fused=True)
    first = _restore(model, optimiser, checkpoint) if check_resumable(checkpoint, identity) else 0
    device, saved_s, mean_loss = trained[0].device, time.monotonic(), math.nan
    progress = tqdm(range(first, schedule.steps), "training", schedule.steps, initial=first, mininterval=2.0)
    for step in progress:
        rng = np.random.default_rng([schedule.seed, step])
        torch.manual_seed(int(rng.integers(2**62)))
        with torch.autocast(device.type, torch.bfloat16, enabled=_has_fast_bfloat16(device)):
            loss = loss_of(rng)
        if not math.isfinite(value := loss.item()):
            raise KemoError(f"the loss became {value} at step {step}; lower learning_rate")
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(trained, 1.0, foreach=True)
        for group in optimiser.param_groups:
            group["lr"] = schedule.rate_at(step)
        optimiser.step()
        mean_loss = value if step == first else 0.99 * mean_loss + 0.01 * value
        progress.set_postfix_str(f"loss {mean_loss:.4f}", refresh=False)
        if step + 1 == schedule.steps or time.monotonic() - saved_s > _CHECKPOINT_EVERY_S:
            _save(model, optimiser, checkpoint, step + 1, identity)
            saved_s = time.monotonic()


def check_resumable(checkpoint: Path, identity: dict[str, object]) -> bool:
    """Whether there is a checkpoint. One from a different run is an error."""
    if not checkpoint.exists():
        return False
    try:
        with safe_open(checkpoint, "pt") as file:
            metadata = file.metadata()
        saved = _flat(json.loads(metadata["identity"]))
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise FileError(checkpoint, "is damaged; delete it to start again") from error
    if metadata.get("format_version", _FORMAT_VERSION) != _FORMAT_VERSION:
        raise FileError(checkpoint, "was written by another release of kemo_ros; choose a new folder")
    wanted = _flat(json.loads(json.dumps(identity)))
    for key in (*wanted, *saved):
        if saved.get(key) != wanted.get(key):
            cause = f"was trained with {key} {saved.get(key)}, not {wanted.get(key)}; choose a new folder"
            raise FileError(checkpoint, cause)
    return True


def _flat(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys as `outer.inner`, so that a message can name the one that differs."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _save(
    model: nn.Module, optimiser: torch.optim.Optimizer, path: Path, step: int, identity: dict[str, object]
) -> None:
    metadata = {"format_version": _FORMAT_VERSION, "step": str(step), "identity": json.dumps(identity)}
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": tensor for name, tensor in state.items()}
    with staged(path) as draft:
        draft.write_bytes(save({name: tensor.contiguous() for name, tensor in tensors.items()}, metadata))


def _restore(model: nn.Module, optimiser: torch.optim.Optimizer, path: Path) -> int:
    state: dict[int, dict[str, Tensor]] = {}
    with safe_open(path, "pt") as file:
        model.load_state_dict({name: file.get_tensor(f"model/{name}") for name in model.state_dict()})
        for key in file.keys():  # noqa: SIM118 (not a dict)
            if key.startswith("optimiser/"):
                _, index, name = key.split("/")
                state.setdefault(int(index), {})[name] = file.get_tensor(key)
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return int(file.metadata()["step"])
