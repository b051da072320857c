"""What a run shows as it goes: a bar on standard error, and curves for TensorBoard or Weights & Biases."""

import time
import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from typing import Any

from accelerate import tracking
from tqdm import tqdm

from kemo_ros.errors import KemoError, needs_extra
from kemo_ros.training.processes import is_main
from kemo_ros.training.schedule import Logs, Schedule

_POINT_EVERY_STEPS = 10


class Progress(ExitStack):
    """Curves go in `logs/`, beside the checkpoint. A resumed run continues them."""

    def __init__(
        self,
        schedule: Schedule,
        first_step: int,
        logs: Logs,
        checkpoint: Path,
        identity: Mapping[str, object],
    ) -> None:
        super().__init__()
        self._tracker = _tracker(logs, checkpoint, first_step, identity) if is_main() else None
        if self._tracker:
            self.callback(self._tracker.finish)
        self._bar = self.enter_context(
            tqdm(None, "training", schedule.steps, initial=first_step, mininterval=2.0, disable=not is_main())
        )
        self._schedule, self._since_s = schedule, time.monotonic()
        self._pending: list[tuple[float, float]] = []

    def show(
        self, steps: int, loss: float, gradient_norm: float, outcome: str, held_out: float | None
    ) -> None:
        """After `steps` steps. `held_out` is that loss, if it was just measured."""
        self._bar.set_postfix_str(outcome, refresh=False)
        self._bar.update()
        self._pending.append((loss, gradient_norm))
        if steps % _POINT_EVERY_STEPS and steps < self._schedule.steps and held_out is None:
            return
        losses, norms = zip(*self._pending, strict=True)
        now_s = time.monotonic()
        point = {
            "loss": fmean(losses),
            "gradient_norm": fmean(norms),
            "learning_rate": self._schedule.rate_at(steps - 1),
            "samples_per_s": len(losses) * self._schedule.batch_size / max(now_s - self._since_s, 1e-9),
        }
        if self._tracker:
            self._tracker.log(point if held_out is None else point | {"held_out_loss": held_out}, steps)
        self._pending, self._since_s = [], now_s


def _tracker(logs: Logs, checkpoint: Path, first_step: int, identity: Mapping[str, object]) -> Any:
    folder = checkpoint.parent / "logs"
    if logs == "none":
        return None
    if logs == "tensorboard":
        # Steps that were logged after the last checkpoint are about to be run again.
        tracker = tracking.TensorBoardTracker(checkpoint.stem, folder, purge_step=first_step + 1)
        with needs_extra("train"):
            tracker.start()
        return tracker
    with needs_extra("wandb"):
        import wandb

    folder.mkdir(parents=True, exist_ok=True)
    id_file = folder / f"{checkpoint.stem}.wandb-id"
    if not id_file.exists():
        id_file.write_text(uuid.uuid4().hex)
    run = id_file.read_text()
    name = "/".join(checkpoint.resolve().with_suffix("").parts[-3::2])
    tracker = tracking.WandBTracker(
        "kemo_ros", id=run, name=name, resume="allow", dir=folder, config=identity
    )
    try:
        tracker.start()
    except wandb.Error as error:
        raise KemoError(f"Weights & Biases: {error}") from error
    return tracker
