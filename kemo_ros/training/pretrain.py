"""Pretrains one compact encoder to locate the props of simulated tasks, and to read their facts.

Simulator state supervises the encoder here, as web data does SigLIP's. No policy takes it as input.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn import functional

from kemo_ros.files import staged
from kemo_ros.policy.compact.vision import GRID, IMAGE_PX, WIDTH, CompactEncoder
from kemo_ros.runtime.bundle import WEIGHTS
from kemo_ros.sim.survey import SCALE_M, Survey, View, survey
from kemo_ros.sim.task import find_task, select_tasks
from kemo_ros.training.batches import Batch
from kemo_ros.training.checkpoint import check_resumable, protect_result
from kemo_ros.training.draw import Draw
from kemo_ros.training.optimise import optimise
from kemo_ros.training.processes import is_main, workplace
from kemo_ros.training.schedule import Schedule

_TEST_EPISODES, _TEST_VIEWS = 3, 128  # of each task
_FACT_WEIGHT = 3.0  # few of a task's facts are true at once


@dataclass(frozen=True)
class Reading:
    """How well the read-outs do in scenes of one task that were not trained on."""

    overhead_error_mm: float  # median, of a prop's place
    wrist_error_mm: float  # median, of the offset to the nearest grip
    facts_right: float | None  # the share of overhead images in which every fact is read correctly


class _Layout:
    """The most props, facts and kinds that any task has. The others' answers are padded with NaN."""

    def __init__(self, task_names: Sequence[str]) -> None:
        tasks = [find_task(name) for name in task_names]
        self.tasks = len(tasks)
        self.props = max(sum(map(len, task.prop_kinds)) for task in tasks)
        self.facts = max(1, *(len(task.facts) for task in tasks))
        self.kinds = max(len(task.prop_kinds) for task in tasks)

    def batch(self, views: Sequence[tuple[int, View]]) -> Batch:
        count = len(views)
        places = np.full((count, self.props, 3), np.nan, np.float32)
        facts = np.full((count, 2, self.facts), np.nan, np.float32)
        kinds = np.full((count, self.kinds, 3), np.nan, np.float32)
        for row, (_, view) in enumerate(views):
            places[row, : len(view.places)] = view.places
            facts[row, :, : view.facts.shape[1]] = view.facts
            kinds[row, : len(view.kinds)] = view.kinds
        return {
            "tasks": np.array([task for task, _ in views]),
            "images": np.array([view.images for _, view in views]),
            "work": np.array([view.work for _, view in views], np.float32),
            "places": places,
            "facts": facts,
            "kinds": kinds,
        }


class _PerTask(nn.Linear):
    """A linear read-out for each task."""

    def __init__(self, tasks: int, *shape: int) -> None:
        super().__init__(WIDTH, tasks * int(np.prod(shape)))
        self._shape = (tasks, *shape)

    def read(self, pooled: Tensor, tasks: Tensor) -> Tensor:
        """(batch, cameras, WIDTH) to (batch, cameras, *shape)."""
        answers = self(pooled).unflatten(-1, (self._shape[0], -1))
        return answers.take_along_dim(tasks[:, None, None, None], 2)[:, :, 0].unflatten(-1, self._shape[1:])


class _Probes(nn.Module):
    """The encoder with linear read-outs, so that what they find is easy for a policy to find too."""

    def __init__(self, layout: _Layout) -> None:
        super().__init__()
        self.encoder = CompactEncoder()
        self.places = _PerTask(layout.tasks, layout.props, 3)
        self.overhead_facts = _PerTask(layout.tasks, layout.facts)
        self.wrist_facts = _PerTask(layout.tasks, layout.facts)
        self.kinds = _PerTask(layout.tasks, layout.kinds, 3)
        self.work = nn.Linear(WIDTH, 2 * 3)  # one for all tasks, so that a policy can share its grasp too
        self.patch = nn.Linear(WIDTH, 3 * 2 * 2)

    def forward(self, images: Tensor, tasks: Tensor) -> dict[str, Tensor]:
        tokens = self.encoder(images.flatten(0, 1))
        with torch.autocast(images.device.type, enabled=False):
            pooled = tokens.mean(1).unflatten(0, images.shape[:2])
            overhead, wrist = pooled[:, :1], pooled[:, 1:]
            facts = [self.overhead_facts.read(overhead, tasks), self.wrist_facts.read(wrist, tasks)]
            return {
                "places": self.places.read(overhead, tasks)[:, 0],
                "facts": torch.cat(facts, 1),
                "kinds": self.kinds.read(wrist, tasks)[:, 0],
                "work": self.work(wrist[:, 0]).unflatten(-1, (2, 3)),
                "looks": self.patch(tokens),
            }


def _loss(model: _Probes, batch: Batch) -> Tensor:
    images = batch["images"]
    # Recordings pass through a video codec and live frames do not; both must give the same tokens.
    shift = 2.0 * torch.randn(*images.shape[:2], 1, 1, 3, device=images.device)
    shift = shift.repeat(1, 1, 1, IMAGE_PX, 1)  # whole rows add several times faster
    grain = 2.5 * torch.randn(*images.shape[2:], device=images.device)
    read = model((shift + grain).add_(images), batch["tasks"])
    # Each token also keeps what its own patch looks like.
    half = IMAGE_PX // GRID // 2
    coarse = images.flatten(0, 1)[:, half // 2 :: half, half // 2 :: half].permute(0, 3, 1, 2) / 127.5
    looks = functional.pixel_unshuffle(coarse - 1.0, 2).flatten(2).transpose(1, 2)
    loss: Tensor = 0.3 * (read["looks"] - looks).square().reshape(len(images), -1).mean(1)
    for name, weight in (("places", 1.0), ("work", 1.0), ("kinds", 0.5), ("facts", _FACT_WEIGHT)):
        known, answers = ~batch[name].isnan().flatten(1), batch[name].nan_to_num()
        if name == "facts":
            errors = functional.binary_cross_entropy_with_logits(read[name], answers, reduction="none")
        else:
            errors = functional.smooth_l1_loss(read[name], answers, reduction="none", beta=0.03)
        loss = loss + weight * (errors.flatten(1) * known).sum(1) / known.sum(1).clamp(min=1)
    return loss


def pretrain(task_names: Sequence[str], out: Path, episodes: int, schedule: Schedule) -> dict[str, Reading]:
    """Train or resume on `episodes` of each task, then write what `kemo train --encoder` takes."""
    names = select_tasks(task_names)
    identity: dict[str, object] = {"tasks": names, "episodes": episodes, **schedule.model_dump()}
    with workplace(out, "pretraining") as work:
        checkpoint = work / "encoder.safetensors"
        protect_result(out / WEIGHTS, checkpoint)
        check_resumable(checkpoint, identity)  # before the wait for the scenes
        torch.manual_seed(schedule.seed)
        surveys, layout = survey(names, range(episodes), IMAGE_PX), _Layout(names)
        model = _Probes(layout)

        def batch_of(draw: Draw) -> Batch:
            picks = [(int(rng.integers(len(names))), rng) for rng in draw.generators()]
            return layout.batch([(task, surveys[task].draw(rng)) for task, rng in picks])

        optimise(model, batch_of, _loss, schedule, checkpoint, identity, small=True)
        if not is_main():
            return {}
        weights = {f"encoder.{name}": tensor for name, tensor in model.encoder.state_dict().items()}
        with staged(out / WEIGHTS) as draft:
            draft.write_bytes(save(weights))
    unseen = survey(names, range(episodes, episodes + min(episodes, _TEST_EPISODES)), IMAGE_PX)
    return {name: _test(model.cpu().eval(), layout, task, unseen[task]) for task, name in enumerate(names)}


@torch.no_grad()
def _test(model: _Probes, layout: _Layout, task: int, scenes: Survey) -> Reading:
    rng = np.random.default_rng(0)
    batch = layout.batch([(task, scenes.draw(rng)) for _ in range(_TEST_VIEWS)])
    read = model(torch.from_numpy(batch["images"]), torch.from_numpy(batch["tasks"]))
    places_mm, work_mm = (
        1000 * SCALE_M * np.linalg.norm(read[name].numpy() - batch[name], axis=-1)
        for name in ("places", "work")
    )
    facts = batch["facts"][:, 0]
    right = (((read["facts"][:, 0].numpy() > 0) == facts) | np.isnan(facts)).all(1)
    return Reading(
        float(np.nanmedian(places_mm)),
        float(np.nanmedian(work_mm[:, 0])),
        None if np.isnan(facts).all() else float(right.mean()),
    )
