"""Fine-tunes pi0.5 or SmolVLA with memory, from a LeRobot checkpoint."""

import shutil
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional

from kemo_ros.errors import FileError, KemoError
from kemo_ros.events.settings import AutoSettings
from kemo_ros.files import staged
from kemo_ros.labelling.samples import sample_frames
from kemo_ros.memory.method import BANK
from kemo_ros.policy.family import find_family
from kemo_ros.policy.lerobot.checkpoint import ACTION, IN_BUNDLE, Checkpoint, open_checkpoint
from kemo_ros.policy.lerobot.vla import Vla
from kemo_ros.runtime.bundle import MANIFEST, SAMPLES, WEIGHTS
from kemo_ros.runtime.dinov2 import MODEL as DINOV2
from kemo_ros.runtime.dinov2 import load_dinov2
from kemo_ros.runtime.lerobot import unpadded
from kemo_ros.training import vla_base, vla_modes
from kemo_ros.training.batches import Batch
from kemo_ros.training.config import TrainingConfig
from kemo_ros.training.draw import Draw
from kemo_ros.training.frame_cache import FrameCache, ImageCache
from kemo_ros.training.job import Job, Run, keep_cameras, write_manifest
from kemo_ros.training.loader import Loader
from kemo_ros.training.optimise import Outcome, compute_dtype
from kemo_ros.training.processes import is_main, pick_device
from kemo_ros.training.samples import Samples

_SHARE_AT_REST = 0.2  # of samples with no committed rows, as at the start of every episode


@dataclass(frozen=True)
class _Views:
    """The size of the squares that the caches and the graph carry, and each camera's part of them."""

    image_px: int
    shapes: list[tuple[int, int]]

    def cut(self, squares: np.ndarray) -> dict[str, np.ndarray]:
        """From (n, cameras, px, px, 3)."""
        return {str(at): unpadded(squares[:, at], shape) for at, shape in enumerate(self.shapes)}


def train(job: Job) -> Outcome:
    config, tuning = job.config, job.config.fine_tuning
    if job.encoder:
        raise KemoError(f"--encoder is for the compact policy; {config.policy} has its own")
    if tuning.mode == "memory" and (tuning.train_encoder or not _remembers(config)):
        raise KemoError("memory-only fine-tuning needs a memory, and cannot have train_encoder")
    if tuning.train_encoder and config.memory.method().cumulative:
        raise KemoError(
            f"the memory '{config.memory.name}' needs a frozen encoder, so it cannot have train_encoder"
        )
    datasets, base = job.open_datasets(), _open_base(job)
    misfit = vla_base.misfit(base, datasets[0], config)
    if not misfit:
        for dataset in datasets:
            keep_cameras(dataset, base.cameras)
    elif tuning.mode == "memory":
        cause = f"memory-only fine-tuning needs a checkpoint that already drives this robot, but {misfit}"
        raise FileError(base.folder, f"{cause}; use --fine-tune lora")
    own_chunk = "chunk_s" in config.model_fields_set
    chunk_s = config.chunk_s if own_chunk else base.config["chunk_size"] / datasets[0].rate_hz
    samples = Samples(datasets, chunk_s, config.sample_every_s, config.held_out_share)
    run = Run(job, samples, base=base.fingerprint, fine_tuning=tuning.model_dump())
    with run.claimed():
        return _fine_tune(run, base, fitted=not misfit)


def _remembers(config: TrainingConfig) -> bool:
    return bool(config.memory.method().writer(np.asarray, 1, 1).recall.arrays)


def _open_base(job: Job) -> Checkpoint:
    if not job.config.base:
        raise KemoError(f"name the {job.config.policy} checkpoint to start from, with --base")
    base = open_checkpoint(job.config.base)
    if objection := find_family(job.config.policy).objection(base.config):
        raise FileError(base.folder, f"cannot be fine-tuned as {job.config.policy}: {objection}")
    if job.out.resolve() in (base.folder.resolve(), *base.folder.resolve().parents):
        raise FileError(job.out, "holds the base; choose a new folder")
    return base


def _fine_tune(run: Run, base: Checkpoint, fitted: bool) -> Outcome:
    config, samples, tuning = run.config, run.samples, run.config.fine_tuning
    rate_hz, cameras = samples.dataset.rate_hz, len(samples.dataset.cameras)
    delay_rows = config.delay_rows(rate_hz, samples.chunk_rows)
    if tuning.mode == "memory":  # a frozen expert learns nothing about committed rows
        delay_rows = base.config.get("rtc_training_max_delay", 0)
    model, normalisation = vla_base.load(
        find_family(config.policy), base, samples, fitted, compute_dtype(config.schedule), delay_rows
    )
    looks = tuning.visual_filter and _remembers(config)
    run.find_keyframes(DINOV2 if looks else "", lambda: load_dinov2(cameras=cameras) if looks else None)
    views = _views(samples, model.image_px)
    _give_memory(run, model)
    histories = run.histories(_keyframe_tokens(run, model, views))
    if not histories.method.rehearses_on_tokens:
        unseen = _Batches(Loader(samples, histories), run, model, views, delay_rows)
        run.rehearse(model.reader, unseen.rehearsed)
    vla_modes.prepare(model, tuning)
    images = ImageCache(run.cache / "images", samples, samples.all_frames, views.image_px)
    batches = _Batches(Loader(samples, histories, images=images), run, model, views, delay_rows)
    if tuning.train_encoder and run.memory_frames and BANK in histories.empty and not model.lends_tower:
        batches.keyframes = ImageCache(run.cache / "images", samples, run.memory_frames, views.image_px)
    outcome = run.optimise("policy", model, batches, loss_of, config.schedule)
    if is_main():
        if normalisation:
            run.report(normalisation)
        idle = isinstance(run.detector, AutoSettings) and not run.detector.watch_scene
        _export(
            run,
            model,
            policy=config.policy,
            image_px=views.image_px,
            image_shapes=views.shapes,
            token_width=model.token_width,
            replan_steps=config.replan_steps(rate_hz, samples.chunk_rows),
            delay_rows=delay_rows,
            normalisation=None,
            visual_filter="dinov2" if looks and not idle else "none",
            **run.manifest_fields(outcome),
        )
    return outcome


def _give_memory(run: Run, model: Vla) -> None:
    method = run.memory.method()
    if method.takes_tower():
        tower: Any = model.vision.tower
        settings = method.in_tower(model.image_px // tower.config.patch_size).model_dump()
        run.memory = run.memory.model_copy(update={"settings": settings})
    torch.manual_seed(run.config.schedule.seed)
    model.remember(run.memory, len(run.samples.dataset.cameras))


def _views(samples: Samples, model_px: int) -> _Views:
    """No larger than the model takes, nor than the cameras gave."""
    sizes = vla_base.image_sizes(samples)
    image_px = min(model_px, max(map(max, sizes)))
    return _Views(
        image_px, [(size[0] * image_px // max(size), size[1] * image_px // max(size)) for size in sizes]
    )


def _keyframe_tokens(run: Run, model: Vla, views: _Views) -> FrameCache:
    """Each keyframe through the base's encoder, once."""
    device, dtype, lock = pick_device(), compute_dtype(run.config.schedule), threading.Lock()

    @torch.no_grad()
    def encode(squares: np.ndarray) -> np.ndarray:
        with lock, torch.autocast(device.type, torch.bfloat16, dtype == torch.bfloat16):
            images = [torch.tensor(view, device=device) for view in views.cut(squares).values()]
            return model.encode(model.squares(images)).half().cpu().numpy()

    model.vision.to(device)
    kind = "patches" if model.lends_tower else "tokens"
    stem = run.cache / f"{kind}-{model.checkpoint.fingerprint[:16]}-{dtype.itemsize}"
    tokens = FrameCache(stem, run.samples, run.memory_frames, views.image_px, encode)
    model.vision.cpu()  # FSDP would leave this copy on the GPU
    return tokens


class _Batches:
    """The loader's samples, through the model's own preprocessing and with the flow's randomness."""

    def __init__(self, loader: Loader, run: Run, model: Vla, views: _Views, delay_rows: int) -> None:
        self._loader, self._samples, self._model, self._views = loader, run.samples, model, views
        self._method = run.memory.method()
        self._delay_rows, self._lock = delay_rows, threading.Lock()
        self.keyframes: ImageCache | None = None  # for an encoder that trains

    def __call__(self, draw: Draw) -> Batch:
        batch, samples, model = self._loader(draw), self._samples, self._model
        prepared = self._prepared(batch)
        delays = draw.integers(self._delay_rows + 1) * (draw.uniform() > _SHARE_AT_REST)
        batch |= {
            "images": self._views.cut(batch["images"]),
            "prompt": {name: tensor.numpy() for name, tensor in model.prompt(prepared).items()},
            "actions": prepared[ACTION].numpy(),
            "noise": draw.normal(samples.chunk_rows, model.config.max_action_dim),
            "time": 0.001 + 0.999 * draw.uniform() ** (1 / 1.5),  # Beta(1.5, 1), as both were pretrained
        }
        if self._delay_rows:
            batch["held"] = np.arange(samples.chunk_rows) < delays[:, None]
        if self.keyframes:
            batch |= self._recalled(self.keyframes, batch["keyframes"], batch["memory"][BANK].shape[2])
        return batch

    def rehearsed(self, draw: Draw) -> Batch:
        """For the stage without the policy, which is still on the CPU."""
        batch = self._loader(draw)
        return batch | {"instruction": self._model.gist(self._model.prompt(self._prepared(batch)))}

    def _prepared(self, batch: Batch) -> dict[str, Any]:
        raw = (self._samples.joints[batch["frames"]], self._samples.chunks(batch["frames"]))
        joints, positions = (torch.tensor(values, dtype=torch.float32) for values in raw)
        prompts = [
            self._method.prompt(text, {name: rows[row] for name, rows in batch["memory"].items()})
            for row, text in enumerate(batch["instructions"])
        ]
        with self._lock:  # LeRobot's processors keep state
            return self._model.preprocess(joints, prompts, positions)

    def _recalled(self, cache: ImageCache, kept: np.ndarray, slots: int) -> Batch:
        """The images in the batch's banks, each once, and which fills each slot."""
        filled = np.maximum.accumulate(
            np.pad(kept, ((0, 0), (0, slots - kept.shape[1])), constant_values=-1), 1
        )
        frames, places = np.unique(filled, return_inverse=True)
        squares = np.zeros((len(frames), len(self._views.shapes), *[self._views.image_px] * 2, 3), np.uint8)
        squares[frames >= 0] = cache[frames[frames >= 0]]  # an empty bank is masked
        return {"recalled": self._views.cut(squares), "slots": places.reshape(filled.shape)}


def loss_of(model: Vla, batch: Batch) -> Tensor:
    # First, as autocast keeps its casts of the weights, and those made under no_grad carry no gradient.
    tokens, memory = model.encode(model.squares(list(batch["images"].values()))), batch["memory"]
    if "recalled" in batch:
        with torch.no_grad():
            fresh = model.encode(model.squares(list(batch["recalled"].values())))
        memory = memory | {BANK: _pooled(fresh, memory[BANK].shape[-2])[batch["slots"]].transpose(1, 2)}
    actions, valid, noise, time = (batch[name] for name in ("actions", "valid", "noise", "time"))
    return model.loss(tokens, batch["prompt"], memory, actions, valid, noise, time, batch.get("held"))


def _pooled(tokens: Tensor, count: int) -> Tensor:
    """As `memory.bank.pool_tokens`."""
    side = round(tokens.shape[-2] ** 0.5)
    grids = tokens.flatten(0, 1).transpose(1, 2).unflatten(-1, (side, side))
    pooled = functional.adaptive_avg_pool2d(grids, round(count**0.5))
    return pooled.flatten(2).transpose(1, 2).unflatten(0, tokens.shape[:2])


def _export(run: Run, model: Vla, **fields: Any) -> None:
    out = run.out
    with staged(out / WEIGHTS) as draft:
        save_file(
            {name: tensor.cpu().contiguous() for name, tensor in model.reader.state_dict().items()}, draft
        )
    with staged(out / SAMPLES) as draft:
        np.save(draft, sample_frames(run.samples.dataset, fields["image_px"]))
    with staged(out / IN_BUNDLE) as draft:
        model.save(draft, vla_modes.merged_weights(model))
        (out / MANIFEST).unlink(missing_ok=True)  # from an earlier export of this same run
        shutil.rmtree(out / IN_BUNDLE, ignore_errors=True)
    files = sorted(
        path.relative_to(out).as_posix() for path in (out / IN_BUNDLE).rglob("*") if path.is_file()
    )
    for name in (WEIGHTS, *files):  # safetensors makes files that only their owner can read
        shutil.copymode(out / SAMPLES, out / name)
    write_manifest(out, [WEIGHTS, SAMPLES, *files], **fields)
