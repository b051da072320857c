"""Pretrains the compact encoder to locate a simulated task's props.

Simulator state supervises the encoder here, as web data does SigLIP's. No policy takes it as input.
"""

import dataclasses
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from kemo_ros.files import staged
from kemo_ros.images import fit_square
from kemo_ros.policy.compact.vision import GRID, IMAGE_PX, WIDTH, CompactEncoder
from kemo_ros.robot import Robot
from kemo_ros.runtime.bundle import WEIGHTS
from kemo_ros.sim.arm import SIDES
from kemo_ros.sim.lockstep import play_expert
from kemo_ros.sim.render import Poses
from kemo_ros.sim.task import PRETRAINING, Task, find_task
from kemo_ros.training.batches import Batch
from kemo_ros.training.checkpoint import check_resumable
from kemo_ros.training.draw import Draw
from kemo_ros.training.optimise import optimise
from kemo_ros.training.processes import is_main, workplace
from kemo_ros.training.schedule import Schedule

_JITTER_M = 0.015
_SCALE_M = 0.03  # one unit of the regression targets
_WRIST_RANGE_M = 0.08  # offsets saturate beyond this, to spend precision near the fingers


class _Scenes:
    """Moments from expert runs, with the props nudged anew each time one is drawn."""

    def __init__(self, task: Task, episodes: int) -> None:
        self._world = world = task.world
        self._kind_sizes = [len(kind) for kind in task.prop_kinds]
        bodies = [world.model.body(name).id for kind in task.prop_kinds for name in kind]
        self._geom_of_prop = (world.model.geom_bodyid[:, None] == bodies).astype(np.float64)
        tools = [world.model.site(f"{side}_tool").id for side in SIDES]
        self._moments = [
            (world.poses(), world.data.xpos[bodies], world.data.site_xpos[tools])
            for seed in tqdm(range(episodes), "scenes", disable=None)
            for index, _ in enumerate(play_expert(task, seed, PRETRAINING, shoves=True))
            if index % 3 == 0
        ]
        self._mean_props_m = np.mean([props_m for _, props_m, _ in self._moments], axis=0)

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Images; every prop's place for the overhead camera; the nearest of each kind for each wrist."""
        poses, props_m, tools_m = self._moments[rng.integers(len(self._moments))]
        nudges_m = rng.uniform(-_JITTER_M, _JITTER_M, props_m.shape) * (1, 1, 0) * rng.random()
        props_m = props_m + nudges_m
        nudged: Poses = dataclasses.replace(poses, geom_xpos=poses.geom_xpos + self._geom_of_prop @ nudges_m)
        images = np.array([fit_square(image, IMAGE_PX) for image in self._world.render(nudged)])
        nearest_m = [
            offsets_m[np.hypot(offsets_m[:, 0], offsets_m[:, 1]).argmin()]
            for tool_m in tools_m
            for offsets_m in np.split(props_m - tool_m, np.cumsum(self._kind_sizes)[:-1])
        ]
        near = np.tanh(np.reshape(nearest_m, (len(tools_m), -1)) / _WRIST_RANGE_M) * _WRIST_RANGE_M / _SCALE_M
        return images, (props_m - self._mean_props_m).ravel() / _SCALE_M, near


class _Probes(nn.Module):
    """The encoder with linear read-outs, so that what they find is easy for a policy to find too."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.encoder = CompactEncoder()
        self.overhead = nn.Linear(WIDTH, 3 * sum(map(len, task.prop_kinds)))
        self.wrist = nn.Linear(WIDTH, 3 * len(task.prop_kinds))
        self.patch = nn.Linear(WIDTH, 3 * 2 * 2)

    def forward(self, images: Tensor, places: Tensor, near: Tensor) -> Tensor:
        # Recordings pass through a video codec and live frames do not; both must give the same tokens.
        shift = 2.0 * torch.randn(*images.shape[:2], 1, 1, 3, device=images.device)
        grain = 2.5 * torch.randn(*images.shape[2:], device=images.device)
        tokens = self.encoder((images + shift + grain).flatten(0, 1))
        with torch.autocast(images.device.type, enabled=False):
            pooled = tokens.mean(1).unflatten(0, images.shape[:2])
            loss = functional.smooth_l1_loss(self.overhead(pooled[:, 0]), places, beta=0.03)
            loss = loss + functional.smooth_l1_loss(self.wrist(pooled[:, 1:]), near, beta=0.03)
            # Each token also keeps what its own patch looks like.
            half = IMAGE_PX // GRID // 2
            coarse = images.flatten(0, 1)[:, half // 2 :: half, half // 2 :: half].permute(0, 3, 1, 2) / 127.5
            looks = functional.pixel_unshuffle(coarse - 1.0, 2).flatten(2).transpose(1, 2)
            return loss + 0.3 * functional.mse_loss(self.patch(tokens), looks)


def pretrain(task_name: str, out: Path, episodes: int, schedule: Schedule) -> None:
    """Train or resume, then write the weights that `kemo train --encoder` takes."""
    task = find_task(task_name)(Robot.load())
    identity: dict[str, object] = {"task": task_name, "episodes": episodes, **schedule.model_dump()}
    with workplace(out, "pretraining") as work:
        checkpoint = work / "encoder.safetensors"
        check_resumable(checkpoint, identity)  # before the wait for the scenes
        torch.manual_seed(schedule.seed)
        scenes, model = _Scenes(task, episodes), _Probes(task)

        def batch_of(draw: Draw) -> Batch:
            parts = zip(*map(scenes.draw, draw.generators()), strict=True)
            return dict(zip(("images", "places", "near"), map(np.array, parts), strict=True))

        def loss_of(model: _Probes, batch: Batch) -> Tensor:
            return model(**batch).expand(len(batch["images"]))

        # No workers: the scenes share one simulated world.
        optimise(model, batch_of, loss_of, schedule, checkpoint, identity, workers=0)
        if is_main():
            weights = {f"encoder.{name}": tensor for name, tensor in model.encoder.state_dict().items()}
            with staged(out / WEIGHTS) as draft:
                draft.write_bytes(save(weights))
