"""The one optimisation loop: any model, on any number of processes, resumable after a kill."""

import ctypes
import logging
import math
import platform
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import parse_flag_from_env
from torch import Tensor, nn

from kemo_ros.errors import KemoError
from kemo_ros.runtime.cuda_graph import Graphed
from kemo_ros.training.batches import Batch, nested, prefetch, prefetch_flat, spare_cores, to_tensors
from kemo_ros.training.checkpoint import changing, check_resumable, restore, save
from kemo_ros.training.draw import Draw
from kemo_ros.training.processes import pick_device, process_count, process_index, total
from kemo_ros.training.progress import Progress
from kemo_ros.training.schedule import Logs, Schedule
from kemo_ros.training.sharding import sharded_twin, whole

_CHECKPOINT_EVERY_S = 60.0
_MAX_SHARE_SAVING = 0.05  # of the run's time; a large checkpoint is written less often
_GPU_WORKERS = 4
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_log = logging.getLogger(__name__)


@dataclass
class Outcome:
    steps: int = 0
    loss: float = 0.0  # a mean over about the last hundred steps
    held_out_loss: float | None = None

    def __str__(self) -> str:
        held_out = "" if self.held_out_loss is None else f", held out {self.held_out_loss:.4f}"
        return f"loss {self.loss:.4f}{held_out}"


def compute_dtype(schedule: Schedule) -> torch.dtype:
    """What `optimise` will compute in, and so what frozen weights may be stored as."""
    if schedule.precision != "auto":
        return getattr(torch, schedule.precision)
    if pick_device().type == "cuda":
        fast = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        fast = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if fast else torch.float32


def optimise[Model: nn.Module](
    model: Model,
    batch_of: Callable[[Draw], Batch],
    loss_of: Callable[[Model, Batch], Tensor],
    schedule: Schedule,
    checkpoint: Path,
    identity: Mapping[str, object],
    *,
    held_out: bool = False,
    logs: Logs = "none",
    small: bool = False,
) -> Outcome:
    """Train the weights of `model` that require gradients, in place and in float32. Every process calls this.

    `batch_of` makes a draw's samples, taking all its randomness from the draw; on a GPU it runs in threads.
    `loss_of` gets them as tensors and gives each one's loss, which counts by the batch's `weights`, if any.
    It must use the model that it is handed. `identity` is what must be unchanged to resume `checkpoint`.
    With `held_out`, some draws ask for held-out samples.

    A GPU would wait for Python on a `small` model. There its batches come from forks and its step is one CUDA
    graph, so they must have fixed shapes, and `loss_of` must only queue work.
    """
    _keep_freed_memory()
    learner = _Learner(model, loss_of, schedule, small)
    outcome = Outcome()
    if check_resumable(checkpoint, identity):
        outcome = Outcome(**restore(checkpoint, learner.model, learner.optimiser))
        _log.info("resuming after step %d", outcome.steps)
    steps = range(outcome.steps, schedule.steps)
    batches = learner.batches(batch_of, steps)
    due_s = time.monotonic() + _CHECKPOINT_EVERY_S
    with (
        _fitting(),
        _flushing_denormals(),
        closing(batches),
        Progress(schedule, outcome.steps, logs, checkpoint, identity) as progress,
    ):
        for step in steps:
            loss, gradient_norm = learner.learn(step, batches)
            outcome.steps, measured = step + 1, None
            outcome.loss += (loss - outcome.loss) / min(outcome.steps, 100)
            last = outcome.steps == schedule.steps
            if held_out and (last or outcome.steps % schedule.held_out_every_steps == 0):
                outcome.held_out_loss = measured = learner.held_out_loss(batch_of)
            progress.show(outcome.steps, loss, gradient_norm, str(outcome), measured)
            if last or total([time.monotonic() > due_s])[0]:
                began_s = time.monotonic()
                save(checkpoint, learner.model, learner.optimiser, identity, asdict(outcome))
                due_s = began_s + max(_CHECKPOINT_EVERY_S, (time.monotonic() - began_s) / _MAX_SHARE_SAVING)
    if process_count() > 1:
        for buffer in learner.model.buffers():  # each process kept its own running means
            torch.distributed.broadcast(buffer, 0)
    if learner.model is not model:
        with torch.no_grad():
            for own, shared in zip(changing(model).values(), changing(learner.model).values(), strict=True):
                own.copy_(whole(shared))
    learner.optimiser.zero_grad()
    return outcome


class _Objective(nn.Module):
    """DDP and FSDP act on a call to `forward`, and a model's loss may be any other method."""

    def __init__(self, model: nn.Module, loss_of: Callable[[Any, Batch], Tensor]) -> None:
        super().__init__()
        self.model, self._loss_of = model, loss_of

    def forward(self, batch: Batch) -> Tensor:
        return self._loss_of(self.model, batch)


class _Learner:
    """This process's share of each step."""

    def __init__(
        self, model: nn.Module, loss_of: Callable[[Any, Batch], Tensor], schedule: Schedule, small: bool
    ) -> None:
        self._schedule, self._device, self._dtype = schedule, pick_device(), compute_dtype(schedule)
        self._passes = _passes(model, schedule)
        for weight in model.parameters():
            if weight.requires_grad:
                weight.data = weight.data.float()  # bfloat16 would round most updates away
        self._objective, self._unsynchronised = _spread(_Objective(model, loss_of))
        self.model: nn.Module = getattr(self._objective, "module", self._objective).get_submodule("model")
        self._trained = [weight for weight in self.model.parameters() if weight.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": [weight for weight in self._trained if weight.ndim > 1]},
            {"params": [weight for weight in self._trained if weight.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimiser = torch.optim.AdamW(
            groups, betas=schedule.betas, weight_decay=schedule.weight_decay, fused=True
        )
        self._forks = spare_cores() if small else 0
        self._graphed = None
        if self._forks and process_count() == len(self._passes) == 1:
            self._graphed = Graphed(lambda flat: self._backward([nested(flat)], flat["total weight"]))

    def batches(self, batch_of: Callable[[Draw], Batch], steps: range) -> Generator[Batch, None, None]:
        draws = (draw for step in steps for draw in self.draws(step))
        if self._forks:
            return prefetch_flat(batch_of, list(draws), self._forks)
        return prefetch(batch_of, draws, _GPU_WORKERS if self._device.type == "cuda" else 0)

    def draws(self, step: int, held_out: bool = False) -> list[Draw]:
        """They depend on the seed and the step alone, so resuming changes nothing."""
        return [Draw((self._schedule.seed, step), rows, held_out) for rows in self._passes]

    def learn(self, step: int, batches: Iterator[Batch]) -> tuple[float, float]:
        """The whole batch's loss, and its gradient's norm."""
        draws = self.draws(step)
        parts = list(zip(draws, islice(batches, len(draws)), strict=True))
        (weight,) = total([sum(_weight(*part) for part in parts)])
        seeded = _seeded(parts)
        if self._graphed:
            results = self._graphed({**next(seeded), "total weight": torch.tensor(weight)})
        else:
            results = self._backward(map(nested, seeded) if self._forks else seeded, weight)
        (mean,), norm = total([float(results["loss"])]), float(results["norm"])
        for name, value in (("loss", mean), ("gradient", norm)):
            if not math.isfinite(value):
                raise KemoError(f"the {name} became {value} at step {step}; lower learning_rate")
        for group in self.optimiser.param_groups:
            group["lr"] = self._schedule.rate_at(step)
        self.optimiser.step()
        return mean, norm

    def _backward(self, batches: Iterable[Batch], weight: float | Tensor) -> dict[str, Tensor]:
        """Leaves the gradients of this process's passes in the weights, clipped."""
        self.optimiser.zero_grad()
        losses = []
        for rows, batch in zip(self._passes, batches, strict=True):
            with nullcontext() if rows is self._passes[-1] else self._unsynchronised():
                loss = self._summed_loss(batch, len(rows)) / weight
                (loss * process_count()).backward()  # the processes' gradients are averaged
            losses.append(loss.detach())
        norm = whole(nn.utils.clip_grad_norm_(self._trained, self._schedule.max_gradient_norm))
        return {"loss": torch.stack(losses).sum(), "norm": norm}

    def held_out_loss(self, batch_of: Callable[[Draw], Batch]) -> float:
        """On the same samples and noise every time."""
        loss = weight = 0.0
        with torch.no_grad(), _evaluating(self.model):
            for index in range(self._schedule.held_out_batches):
                for draw in self.draws(index, held_out=True):
                    (batch,) = _seeded([(draw, batch_of(draw))])
                    loss += float(self._summed_loss(batch, draw.size))
                    weight += _weight(draw, batch)
        loss, weight = total([loss, weight])
        return loss / weight

    def _summed_loss(self, batch: Batch, size: int) -> Tensor:
        tensors = to_tensors(batch, self._device)
        weights = tensors.get("weights", 1.0)
        # Autocast's cache would hold a whole copy of the weights that FSDP has just let go.
        with torch.autocast(
            self._device.type, torch.bfloat16, self._dtype == torch.bfloat16, cache_enabled=False
        ):
            losses = self._objective(tensors)
        if losses.shape != (size,):
            raise ValueError(f"expected a loss for each of {size} samples, not {tuple(losses.shape)}")
        return (losses.float() * weights).sum()


def _seeded(parts: Iterable[tuple[Draw, Batch]]) -> Iterator[Batch]:
    for draw, batch in parts:
        torch.manual_seed(draw.seed)
        yield batch


def _weight(draw: Draw, batch: Batch) -> float:
    return float(batch["weights"].sum()) if "weights" in batch else draw.size


def _passes(model: nn.Module, schedule: Schedule) -> list[range]:
    """This process's rows of a batch, in the parts that it computes at once."""
    rows, processes = range(schedule.batch_size), process_count()
    if len(rows) % processes:
        raise KemoError(f"batch_size {len(rows)} cannot be shared evenly between {processes} processes")
    # Batch normalisation would learn something else from a share, so then each process computes them all.
    if not any(
        isinstance(part, nn.modules.batchnorm._BatchNorm) and part.training for part in model.modules()
    ):
        share = len(rows) // processes
        rows = rows[process_index() * share :][:share]
    most = schedule.micro_batch_size or len(rows)
    return [rows[start : start + most] for start in range(0, len(rows), most)]


def _spread(objective: nn.Module) -> tuple[nn.Module, Callable[[], Any]]:
    """As the launcher asks; and a context for passes whose gradients need not be exchanged yet."""
    device = pick_device()
    if process_count() == 1:
        return objective.to(device), nullcontext
    if parse_flag_from_env("ACCELERATE_USE_FSDP"):
        return sharded_twin(objective, device), nullcontext  # keeping whole gradients would undo the saving
    # pi0.5's last language layer has weights that no action depends on.
    replica = nn.parallel.DistributedDataParallel(
        objective.to(device), find_unused_parameters=True, gradient_as_bucket_view=True
    )
    return replica, replica.no_sync


@contextmanager
def _fitting() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise KemoError("the GPU is out of memory; lower --micro-batch-size and run it again") from error


@contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}  # frozen parts are not training
    model.eval()
    yield
    for module, training in modes.items():
        module.training = training


def _keep_freed_memory() -> None:
    """glibc hands each step's tensors back to the kernel, and faulting them in again is slow."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)  # the most that it takes
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Late in a run they slow the CPU. The setting would otherwise change the caller's arithmetic too."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
