"""Trains the compact policy: get an encoder, freeze it, then train memory and policy on its tokens."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from kemo_ros.errors import FileError, KemoError
from kemo_ros.memory.method import MemoryChoice
from kemo_ros.policy.compact.model import NOISE_DRAWS, CompactPolicy
from kemo_ros.policy.compact.vision import IMAGE_PX, WIDTH, CompactEncoder, global_embedding
from kemo_ros.runtime.bundle import WEIGHTS
from kemo_ros.runtime.encoder import Encoder, Images
from kemo_ros.training.batches import Batch
from kemo_ros.training.draw import Draw
from kemo_ros.training.export import export_bundle, half_weights
from kemo_ros.training.frame_cache import FrameCache
from kemo_ros.training.job import Job, Run
from kemo_ros.training.loader import Loader
from kemo_ros.training.optimise import Outcome
from kemo_ros.training.processes import is_main, pick_device
from kemo_ros.training.samples import Samples

_log = logging.getLogger(__name__)


class FrozenEncoder(Encoder):
    """Stands in for the bundle's compiled encoder, which does not exist yet."""

    def __init__(self, module: CompactEncoder, device: torch.device) -> None:
        self._module, self._device, self.image_px = module, device, IMAGE_PX

    def tokens(self, images: Images) -> np.ndarray:
        return self._module(torch.from_numpy(np.asarray(images)).to(self._device)).cpu().numpy()

    def embedding(self, images: Images) -> np.ndarray:
        return global_embedding(self.tokens(images))


def train(job: Job) -> Outcome:
    """Without `job.encoder`, one is learned first."""
    config = job.config
    if given := sorted(config.model_fields_set & {"base", "fine_tuning"}):
        raise KemoError(f"the compact policy trains from scratch, so it takes no {given[0]}; name a --policy")
    samples = Samples(job.open_datasets(), config.chunk_s, config.sample_every_s, config.held_out_share)
    encoder = _load_encoder(job.encoder) if job.encoder else None
    run = Run(job, samples, encoder=_digest(encoder) if encoder else None)
    with run.claimed():
        return _train_policy(run, encoder or _learn_encoder(run))


def _train_policy(run: Run, encoder: CompactEncoder) -> Outcome:
    samples, config, name = run.samples, run.config, _digest(encoder)
    # Rounded as the bundle stores it, so that training sees the tokens that a rollout will.
    encoder.load_state_dict(half_weights(encoder))
    frozen = FrozenEncoder(encoder.requires_grad_(False).eval().to(pick_device()), pick_device())

    def encode(images: np.ndarray) -> np.ndarray:
        tokens = frozen.tokens(images.reshape(-1, *images.shape[2:]))
        return tokens.reshape(*images.shape[:2], *tokens.shape[1:]).astype(np.float16)

    run.find_keyframes(name, lambda: frozen)
    frames = [*samples.all_frames, *run.memory_frames]
    tokens = FrameCache(run.cache / f"tokens-{name}", samples, frames, IMAGE_PX, encode)
    histories = run.histories(tokens)
    delay_rows = config.delay_rows(samples.dataset.rate_hz, samples.chunk_rows)
    policy = _new_policy(samples, run.memory, config.schedule.seed, delay_rows)
    policy.encoder = encoder
    loader = _with_noise(Loader(samples, histories, tokens=tokens))
    outcome = run.optimise(
        "policy", policy, loader, lambda policy, batch: _loss(policy, batch["tokens"], batch), config.schedule
    )
    if is_main():
        run.report(samples.normalisation)
        export_bundle(
            policy,
            histories.empty,
            run.out,
            replan_steps=config.replan_steps(samples.dataset.rate_hz, samples.chunk_rows),
            delay_rows=delay_rows,
            normalisation=samples.normalisation,
            **run.manifest_fields(outcome),
        )
    return outcome


def _learn_encoder(run: Run) -> CompactEncoder:
    """Train a whole policy with no memory, and keep its encoder."""
    _log.info("no encoder given: learning one from the dataset first")
    samples, schedule = run.samples, run.config.encoder_schedule
    policy = _new_policy(samples, MemoryChoice(name="none"), schedule.seed)
    images = FrameCache(run.cache / "images", samples, samples.all_frames, IMAGE_PX, lambda images: images)

    def loss_of(policy: CompactPolicy, batch: Batch) -> Tensor:
        tokens = policy.encoder(batch["images"].flatten(0, 1)).unflatten(0, batch["images"].shape[:2])
        return _loss(policy, tokens, batch)

    run.optimise("encoder", policy, _with_noise(Loader(samples, images=images)), loss_of, schedule)
    return policy.encoder


def _new_policy(samples: Samples, memory: MemoryChoice, seed: int, delay_rows: int = 0) -> CompactPolicy:
    torch.manual_seed(seed)
    cameras, joints = len(samples.dataset.cameras), len(samples.dataset.joint_names)
    policy = CompactPolicy(memory.reader(WIDTH, cameras), cameras, joints, samples.chunk_rows, delay_rows)
    return policy.to(pick_device())


def _load_encoder(folder: Path) -> CompactEncoder:
    path, encoder = folder / WEIGHTS, CompactEncoder()
    try:
        weights = load_file(path)
        encoder.load_state_dict({name: weights[f"encoder.{name}"] for name in encoder.state_dict()})
    except FileNotFoundError as error:
        raise FileError(path, "is missing") from error
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        raise FileError(path, "does not hold a compact encoder") from error
    return encoder


def _digest(encoder: CompactEncoder) -> str:
    return hashlib.sha256(save(half_weights(encoder))).hexdigest()[:16]


def _with_noise(loader: Loader) -> Callable[[Draw], Batch]:
    def batch_of(draw: Draw) -> Batch:
        batch = loader(draw)
        noise = draw.normal(NOISE_DRAWS, *batch["actions"].shape[1:])
        return batch | {"noise": noise, "chances": draw.uniform(NOISE_DRAWS, 3)}

    return batch_of


def _loss(policy: CompactPolicy, tokens: Tensor, batch: Batch) -> Tensor:
    names = ("joints", "memory", "actions", "valid", "noise", "chances")
    return policy.loss(tokens, *(batch[name] for name in names))
