"""A small regression through the real loop. As a script, it is one of the processes of a run."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn

from kemo_ros.cli.main import main
from kemo_ros.training import optimise as loop
from kemo_ros.training import sharding
from kemo_ros.training.schedule import Schedule

SCHEDULE = Schedule(
    steps=12, batch_size=12, learning_rate=0.02, warmup_steps=2, precision="float32", held_out_every_steps=5
)


class Model(nn.Module):
    """With what real policies have: frozen, tied and unused weights, a sum in place, and no `forward`."""

    def __init__(self, extra=None):
        super().__init__()
        self.frozen, self.unused = nn.Linear(3, 7).requires_grad_(False), nn.Linear(2, 2)
        self.first, self.tied, self.last = nn.Linear(7, 7), nn.Linear(7, 7), nn.Linear(7, 1)
        self.wide = nn.Linear(7, 7)
        self.tied.weight = self.first.weight
        self.extra = {None: nn.Identity(), "dropout": nn.Dropout(0.3), "norm": nn.BatchNorm1d(7)}[extra]

    def loss(self, batch):
        features = self.extra(self.first(self.frozen(batch["inputs"])).tanh())
        features = self.wide(self.tied(features)[:, None])
        features += 1
        return (self.last(features)[:, 0, 0] - batch["targets"]).square()


def batch_of(draw):
    inputs = draw.normal(3)
    targets = inputs[:, 0] - inputs[:, 1] + 0.1 * draw.normal() + 5 * draw.held_out
    return {"inputs": inputs, "targets": targets, "weights": 1.0 + 7 * draw.integers(2)}


def fit(checkpoint, extra=None, watch=lambda model: None, identity=None, options=None, **changes):
    """The weights and the losses, as one dictionary of tensors."""
    torch.manual_seed(0)
    model = Model(extra)

    def loss_of(model, batch):
        watch(model)
        return model.loss(batch)

    schedule, options = SCHEDULE.model_copy(update=changes), {"held_out": True} | (options or {})
    outcome = loop.optimise(model, batch_of, loss_of, schedule, Path(checkpoint), identity or {}, **options)
    weights = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    return weights | {name: torch.tensor(float(value)) for name, value in asdict(outcome).items()}


def launch(folder, jobs, processes=2):
    """Run `jobs` in turn, as Accelerate's launcher would but on loopback alone. Returns the exit codes."""
    variables = os.environ | {
        "WORLD_SIZE": str(processes),
        "LOCAL_WORLD_SIZE": str(processes),
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
    }
    folder.mkdir(exist_ok=True)
    command = [sys.executable, "-P", __file__, folder, json.dumps(jobs, default=str)]
    started = [
        subprocess.Popen(command, env=variables | {"RANK": str(rank), "LOCAL_RANK": str(rank)})
        for rank in range(processes)
    ]
    try:
        return [process.wait(600) for process in started]
    finally:
        for process in started:
            process.kill()


def result(folder, name, rank=0):
    return load_file(folder / f"{name}-{rank}.result")


def _job(folder, name, kemo=None, fsdp=False, kill_in_step=None, **settings):
    os.environ["ACCELERATE_USE_FSDP"] = str(fsdp)
    if kemo:
        with suppress(SystemExit):  # how all but the main process end
            assert main(kemo) == 0
        return
    passes, held = [], []

    def watch(model):
        held.append(getattr(model.wide.weight, "to_local", model.wide.weight.detach)().numel())
        passes.extend([None] * model.training)
        if len(passes) - 1 == kill_in_step:
            torch.distributed.barrier()
            os.kill(os.getpid(), signal.SIGKILL)

    loop._CHECKPOINT_EVERY_S, loop._MAX_SHARE_SAVING = (-1.0, -1.0) if kill_in_step else (60.0, 0.05)
    tensors = fit(folder / name, watch=watch, **settings)
    counts = {"passes": torch.tensor(len(passes)), "held": torch.tensor(max(held))}
    save_file(tensors | counts, folder / f"{name}-{os.environ['RANK']}.result")


if __name__ == "__main__":
    sharding._OWN_UNIT_FROM_WEIGHTS = 20
    torch.distributed.init_process_group(
        "gloo",
        f"file://{sys.argv[1]}/meeting",
        rank=int(os.environ["RANK"]),
        world_size=int(os.environ["WORLD_SIZE"]),
    )
    for job in json.loads(sys.argv[2]):
        _job(Path(sys.argv[1]), **job)
