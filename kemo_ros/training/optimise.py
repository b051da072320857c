"""The optimisation loop, with checkpoints that a killed run resumes from."""

import json
import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from tqdm import tqdm

from kemo_ros.errors import FileError, KemoError
from kemo_ros.files import staged
from kemo_ros.training.schedule import Schedule

_CHECKPOINT_EVERY_S = 60.0


def pick_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())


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
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups = [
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
            _save(model, optimiser, checkpoint, {"step": str(step + 1), "identity": json.dumps(identity)})
            saved_s = time.monotonic()


def check_resumable(checkpoint: Path, identity: dict[str, object]) -> bool:
    """Whether there is a checkpoint. One from a different run is an error."""
    if not checkpoint.exists():
        return False
    try:
        with safe_open(checkpoint, "pt") as file:
            saved = json.loads(file.metadata()["identity"])
    except (SafetensorError, KeyError, TypeError) as error:
        raise FileError(checkpoint, "is damaged; delete it to start again") from error
    for key, value in json.loads(json.dumps(identity)).items():
        if saved.get(key) != value:
            cause = f"was trained with {key} {saved.get(key)}, not {value}; choose a new folder"
            raise FileError(checkpoint, cause)
    return True


def _save(model: nn.Module, optimiser: torch.optim.Optimizer, path: Path, metadata: dict[str, str]) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": tensor for name, tensor in state.items()}
    with staged(path) as draft:
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, draft, metadata)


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
