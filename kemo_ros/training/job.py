"""The stages of training that every policy family goes through."""

import importlib
import json
import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from kemo_ros.data.dataset import Dataset
from kemo_ros.errors import KemoError, needs_extra, unknown
from kemo_ros.files import cache_dir, digest, staged
from kemo_ros.labelling.labels_file import read_labels
from kemo_ros.memory.reader import Reader
from kemo_ros.policy.family import find_family
from kemo_ros.policy.normalisation import Normalisation
from kemo_ros.runtime.bundle import FORMAT_VERSION, MANIFEST, Manifest, sha256
from kemo_ros.runtime.encoder import Encoder
from kemo_ros.training.batches import Batch
from kemo_ros.training.checkpoint import check_resumable, protect_result
from kemo_ros.training.config import TrainingConfig
from kemo_ros.training.draw import Draw
from kemo_ros.training.frame_cache import FrameCache
from kemo_ros.training.histories import Histories, fitted_memory, memory_frames
from kemo_ros.training.keyframe_cache import cached_keyframes
from kemo_ros.training.keyframes import find_keyframes
from kemo_ros.training.optimise import Outcome, optimise
from kemo_ros.training.processes import is_main, pick_device, workplace
from kemo_ros.training.samples import Samples
from kemo_ros.training.schedule import Schedule

REPORT = "normalisation.txt"
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """What the user asked for."""

    datasets: Sequence[Path]
    out: Path
    config: TrainingConfig
    encoder: Path | None = None
    labels: Path | None = None  # keyframes that replace the detector's, for the episodes that it lists
    cache: Path | None = None  # kept, for other runs on the same data to share
    simulated: tuple[Sequence[str], int] | None = None  # in place of datasets: tasks, and episodes of each

    def train(self) -> Outcome:
        """Train or resume in `out`, then export there."""
        family = find_family(self.config.policy)
        with needs_extra(family.extra):
            return importlib.import_module(f"{__package__}.{family.trainer}").train(self)

    def open_datasets(self) -> list[Dataset]:
        datasets = [Dataset(root) for root in self.datasets]
        if self.simulated:
            from kemo_ros.training.simulated import SimulatedDataset  # real data needs no MuJoCo

            datasets.append(SimulatedDataset(*self.simulated, self.cache or cache_dir() / "demos"))
        if self.config.cameras:
            for dataset in datasets:
                keep_cameras(dataset, self.config.cameras)
        return datasets


def keep_cameras(dataset: Dataset, names: Iterable[str]) -> None:
    """From here on, it has only these, in this order."""
    try:
        dataset.cameras = {name: dataset.cameras[name] for name in names}
    except KeyError as error:
        raise KemoError(f"{dataset.root}: {unknown('camera', error.args[0], dataset.cameras)}") from error


class Run:
    """A job on its samples. `identity` is what, beside those and the config, must be unchanged to resume."""

    def __init__(self, job: Job, samples: Samples, **identity: object) -> None:
        self.config, self.samples, self.out = job.config, samples, job.out
        if job.labels and len(samples.datasets) > 1:
            raise KemoError("--labels is for one dataset; merge them first, with kemo data convert")
        self._labels = read_labels(job.labels, samples.dataset, job.config.detector) if job.labels else {}
        self._work = job.out / "training"
        self.cache = job.cache or self._work / "cache"
        self._identity = {
            "dataset": samples.fingerprint,
            "labels": digest(self._labels) if self._labels else None,
            **job.config.model_dump(),
            "memory": job.config.memory.spelled_out().model_dump(),
            **identity,
        }

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the output folder. Scratch files go once all is done."""
        with workplace(self.out, self._work.name):
            protect_result(self.out / MANIFEST, self._work / "policy.safetensors")
            for checkpoint in ("policy", "encoder", "memory"):
                check_resumable(self._work / f"{checkpoint}.safetensors", self._identity)
            self.samples.announce()
            yield
            if is_main():
                shutil.rmtree(self._work / "cache")

    def find_keyframes(
        self, encoder_name: str, encoder: Callable[[], Encoder | None], forks: int = 0
    ) -> None:
        """Sets `detector`, `keyframes`, the fitted `memory`, and the `memory_frames` that it will hold.

        With `forks`, that many processes share the work, so the encoder must be torch's, on the CPU.
        """
        samples, choice = self.samples, self.config.detector
        self.detector, self.keyframes = cached_keyframes(
            self.cache,
            (samples.fingerprint, list(samples.dataset.cameras), encoder_name, repr(choice), self._labels),
            lambda: find_keyframes(samples.datasets, choice, encoder(), self._labels, forks),
        )
        self.memory = fitted_memory(self.config.memory, samples, self.keyframes)
        self.memory_frames = memory_frames(samples, self.keyframes, self.memory.method())

    def histories(self, tokens: FrameCache) -> Histories:
        samples, folder = self.samples, self._work / "cache" / "memory"
        histories = Histories(
            samples, self.keyframes, tokens, self.memory.method(), self.config.keyframe_delay_s, folder
        )
        if histories.empty and not self.memory_frames:
            _log.warning("the detector found no keyframes, so this model will not learn to use its memory")
        if kinds := histories.method.kinds():
            _log.info("the policy learns to report: %s", ", ".join(kinds))
        count, device = sum(map(len, self.keyframes)) / len(samples.spans), pick_device()
        _log.info("%d samples, %.1f keyframes an episode, training on %s", len(samples.frames), count, device)
        return histories

    def optimise[Model: nn.Module](
        self,
        name: str,
        model: Model,
        batch_of: Callable[[Draw], Batch],
        loss_of: Callable[[Model, Batch], Tensor],
        schedule: Schedule,
        small: bool = False,
    ) -> Outcome:
        checkpoint, held_out = self._work / f"{name}.safetensors", len(self.samples.held_out_frames) > 0
        return optimise(
            model,
            batch_of,
            loss_of,
            schedule,
            checkpoint,
            self._identity,
            held_out=held_out,
            logs=self.config.logs,
            small=small,
        )

    def rehearse(self, reader: Reader, batch_of: Callable[[Draw], Batch], small: bool = False) -> None:
        """Train the memory without the policy, if its method has such a stage. Batches have `instruction`."""
        schedule = self.config.schedule
        steps, rate = self.memory.method().first_stage(schedule.steps)
        if not steps:
            return
        _log.info("first stage: the memory alone, for %d steps", steps)
        warmup_steps = min(schedule.warmup_steps, steps // 10)
        changes = {"steps": steps, "learning_rate": rate, "warmup_steps": warmup_steps}
        self.optimise(
            "memory",
            nn.ModuleList([reader, reader.rehearsal()]),
            batch_of,
            lambda pair, batch: pair[1](pair[0], batch),
            schedule.model_copy(update=changes),
            small,
        )

    def report(self, normalisation: Normalisation) -> None:
        with staged(self.out / REPORT) as draft:
            draft.write_text(normalisation.table(self.samples.dataset.joint_names))

    def manifest_fields(self, outcome: Outcome) -> dict[str, Any]:
        """Those that are the same for every family."""
        samples, dataset = self.samples, self.samples.dataset
        return {
            "robot": dataset.robot_type,
            "joints": dataset.joint_names,
            "units": dataset.joint_units,
            "identities": dataset.identities,
            "cameras": tuple(dataset.cameras),
            "rate_hz": dataset.rate_hz,
            "chunk_rows": samples.chunk_rows,
            "detector": self.detector,
            "memory": self.memory,
            "provenance": {
                "kemo_ros": version("kemo_ros"),
                "instructions": samples.instructions,
                "episodes": len(samples.spans),
                "frames": len(samples.joints),
                "training": self._identity,
                "outcome": asdict(outcome),
            },
        }


def write_manifest(out: Path, files: Iterable[str], **fields: Any) -> None:
    """The last step of an export: until then, the folder is not a model."""
    manifest = Manifest(
        format_version=FORMAT_VERSION, sha256={name: sha256(out / name) for name in files}, **fields
    )
    with staged(out / MANIFEST) as draft:
        draft.write_text(json.dumps(manifest.model_dump(), indent=2) + "\n")
