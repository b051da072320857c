"""From a dataset to a bundle: get an encoder, freeze it, then train memory and policy on its tokens."""

import hashlib
import logging
import shutil
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from kemo_ros.data.dataset import Dataset
from kemo_ros.errors import FileError
from kemo_ros.events.settings import to_steps
from kemo_ros.labelling.labels_file import Corrections, read_labels
from kemo_ros.memory.reader import Reader
from kemo_ros.policy.compact import CompactPolicy
from kemo_ros.policy.vision import IMAGE_PX, WIDTH, CompactEncoder
from kemo_ros.runtime.bundle import WEIGHTS
from kemo_ros.training.batches import Batch
from kemo_ros.training.checkpoint import check_resumable
from kemo_ros.training.config import TrainingConfig
from kemo_ros.training.export import export_bundle, half_weights
from kemo_ros.training.frame_cache import FrameCache
from kemo_ros.training.histories import Histories
from kemo_ros.training.keyframe_cache import cached_keyframes, keyframe_frames
from kemo_ros.training.keyframes import FrozenEncoder, find_keyframes
from kemo_ros.training.loader import Loader
from kemo_ros.training.optimise import Outcome, optimise
from kemo_ros.training.processes import is_main, pick_device, workplace
from kemo_ros.training.samples import Samples

_log = logging.getLogger(__name__)


def train(
    dataset_root: Path,
    out: Path,
    config: TrainingConfig,
    encoder_folder: Path | None = None,
    labels: Path | None = None,
    cache: Path | None = None,
) -> Outcome:
    """Train or resume in `out`, then export there. Without `encoder_folder`, an encoder is learned first.

    The keyframes in a `labels` file replace the detector's own, for the episodes that it lists.
    A `cache` folder is kept, for other runs on the same data to share.
    """
    samples = Samples([Dataset(dataset_root)], config.chunk_s, config.sample_every_s, config.held_out_share)
    corrections = read_labels(labels, samples.dataset, config.detector) if labels else {}
    encoder = _load_encoder(encoder_folder) if encoder_folder else None
    identity = {
        "dataset": samples.fingerprint,
        "encoder": _digest(encoder) if encoder else None,
        "labels": hashlib.sha256(repr(corrections).encode()).hexdigest()[:16] if corrections else None,
        **config.model_dump(),
    }
    identity["memory"] = config.memory.spelled_out().model_dump()
    with workplace(out, "training") as work:
        check_resumable(work / "policy.safetensors", identity)
        cache = cache or work / "cache"
        encoder = encoder or _learn_encoder(samples, config, work, cache, identity)
        outcome = _train_policy(samples, encoder, config, corrections, out, cache, identity)
        if is_main():
            shutil.rmtree(work / "cache")
    return outcome


def _train_policy(
    samples: Samples,
    encoder: CompactEncoder,
    config: TrainingConfig,
    corrections: Corrections,
    out: Path,
    cache: Path,
    identity: dict[str, object],
) -> Outcome:
    dataset, work, device = samples.dataset, out / "training", pick_device()
    policy = _new_policy(samples, config.memory.reader, config.schedule.seed)
    # Rounded as the bundle stores it, so that training sees the tokens that a rollout will.
    policy.encoder.load_state_dict(half_weights(encoder))
    policy.encoder.requires_grad_(False).eval()

    frozen = FrozenEncoder(policy.encoder, device)

    def encode(images: np.ndarray) -> np.ndarray:
        tokens = frozen.tokens(images.reshape(-1, *images.shape[2:]))
        return tokens.reshape(*images.shape[:2], *tokens.shape[1:]).astype(np.float16)

    detector, keyframes = cached_keyframes(
        cache,
        (samples.fingerprint, _digest(encoder), repr(config.detector), corrections),
        lambda: find_keyframes(dataset, config.detector, frozen, corrections),
    )
    rows = keyframe_frames(samples, keyframes)
    tokens = FrameCache(
        cache / f"tokens-{_digest(encoder)}", samples, [*samples.all_frames, *rows], IMAGE_PX, encode
    )
    method = config.memory.method()
    histories = Histories(
        samples, keyframes, tokens, method, config.keyframe_delay_s, work / "cache" / "memory"
    )
    if histories.empty and not rows:
        _log.warning("the detector found no keyframes, so this model will not learn to use its memory")
    per_episode = len(rows) / len(samples.spans)
    _log.info(
        "%d samples, %.1f keyframes an episode, training on %s", len(samples.frames), per_episode, device
    )
    outcome = optimise(
        policy,
        Loader(samples, histories, tokens=tokens),
        lambda policy, batch: _loss(policy, batch["tokens"], batch),
        config.schedule,
        work / "policy.safetensors",
        identity,
        held_out=len(samples.held_out_frames) > 0,
        logs=config.logs,
    )
    if not is_main():
        return outcome
    export_bundle(
        policy,
        histories.empty,
        out,
        robot=dataset.robot_type,
        joints=dataset.joint_names,
        units=dataset.joint_units,
        identities=dataset.identities,
        cameras=tuple(dataset.cameras),
        rate_hz=dataset.rate_hz,
        chunk_rows=samples.chunk_rows,
        replan_steps=to_steps(config.replan_s, dataset.rate_hz),
        normalisation=samples.normalisation,
        detector=detector,
        memory=config.memory.spelled_out(),
        provenance={
            "kemo_ros": version("kemo_ros"),
            "instructions": samples.instructions,
            "episodes": len(samples.spans),
            "frames": len(samples.joints),
            "training": identity,
            "outcome": asdict(outcome),
        },
    )
    return outcome


def _learn_encoder(
    samples: Samples, config: TrainingConfig, work: Path, cache: Path, identity: dict[str, object]
) -> CompactEncoder:
    """Train a whole policy with no memory, and keep its encoder."""
    _log.info("no encoder given: learning one from the dataset first")
    checkpoint, schedule = work / "encoder.safetensors", config.encoder_schedule
    check_resumable(checkpoint, identity)
    policy = _new_policy(samples, lambda _: Reader(), schedule.seed)
    images = FrameCache(cache / "images", samples, samples.all_frames, IMAGE_PX, lambda images: images)

    def loss_of(policy: CompactPolicy, batch: Batch) -> Tensor:
        tokens = policy.encoder(batch["images"].flatten(0, 1)).unflatten(0, batch["images"].shape[:2])
        return _loss(policy, tokens, batch)

    loader, held_out = Loader(samples, images=images), len(samples.held_out_frames) > 0
    optimise(policy, loader, loss_of, schedule, checkpoint, identity, held_out=held_out, logs=config.logs)
    return policy.encoder


def _new_policy(samples: Samples, reader_of: Callable[[int], Reader], seed: int) -> CompactPolicy:
    torch.manual_seed(seed)
    dataset = samples.dataset
    policy = CompactPolicy(
        reader_of(WIDTH), len(dataset.cameras), len(dataset.joint_names), samples.chunk_rows
    )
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


def _loss(policy: CompactPolicy, tokens: Tensor, batch: Batch) -> Tensor:
    return policy.loss(tokens, batch["joints"], batch["memory"], batch["actions"], batch["valid"])
