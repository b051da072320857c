"""Trains the compact policy: get an encoder, freeze it, then train memory and policy on its tokens."""

import copy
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
from kemo_ros.memory.method import MemoryChoice, method_names
from kemo_ros.policy.compact.family import FAMILY
from kemo_ros.policy.compact.instruction import FEATURES, instruction_features, told_apart
from kemo_ros.policy.compact.model import NOISE_DRAWS, CompactPolicy
from kemo_ros.policy.compact.vision import IMAGE_PX, WIDTH, CompactEncoder, global_embedding
from kemo_ros.runtime.bundle import MANIFEST, WEIGHTS, Bundle
from kemo_ros.runtime.encoder import Encoder, Images
from kemo_ros.training.batches import Batch, spare_cores
from kemo_ros.training.draw import Draw
from kemo_ros.training.export import export_bundle, half_weights
from kemo_ros.training.frame_cache import FrameCache
from kemo_ros.training.histories import fitted_memory, memory_frames
from kemo_ros.training.job import Job, Run
from kemo_ros.training.loader import Loader
from kemo_ros.training.optimise import Outcome
from kemo_ros.training.processes import is_main, pick_device
from kemo_ros.training.samples import Samples

_TOGETHER = 8  # a whole episode through the memory costs far more than a sample through this policy
_log = logging.getLogger(__name__)


class FrozenEncoder(Encoder):
    """Stands in for the bundle's compiled encoder, which does not exist yet."""

    def __init__(self, module: CompactEncoder) -> None:
        self._module, self.image_px = module, IMAGE_PX

    def tokens(self, images: Images, out: np.ndarray | None = None) -> np.ndarray:
        tokens = self._module(torch.from_numpy(np.asarray(images))).numpy()
        return tokens if out is None else np.positive(tokens, out=out)

    def embedding(self, images: Images) -> np.ndarray:
        return global_embedding(self.tokens(images))


def train(job: Job) -> Outcome:
    """With neither `job.encoder` nor a base to take it from, an encoder is learned first."""
    config = job.config
    if "fine_tuning" in config.model_fields_set:
        raise KemoError("the compact policy trains as a whole, so it takes no fine_tuning; name a --policy")
    if config.base and job.encoder:
        raise KemoError("a base comes with its encoder, so give --base or --encoder, not both")
    samples = Samples(job.open_datasets(), config.chunk_s, config.sample_every_s, config.held_out_share)
    base = _adopt_base(config.base, samples) if config.base else None
    source = base.folder if base else job.encoder
    encoder = _load_encoder(source) if source else None
    origin = {"encoder": _digest(encoder) if encoder else None} | ({"base": base.fingerprint} if base else {})
    run = Run(job, samples, **origin)
    with run.claimed():
        return _train_policy(run, encoder or _learn_encoder(run), base, shares_cache=bool(job.cache))


def _adopt_base(folder: Path, samples: Samples) -> Bundle:
    """Its weights mean nothing without its normalisation, so `samples` takes that on."""
    if not (folder / MANIFEST).is_file():
        raise FileError(
            folder, f"has no {MANIFEST}, and the compact policy takes no base but a compact model"
        )
    base, dataset = Bundle.load(folder), samples.dataset
    wanted = {
        "policy": FAMILY.name,
        "joints": tuple(dataset.joint_names),
        "cameras": tuple(dataset.cameras),
        "rate_hz": dataset.rate_hz,
        "chunk_rows": samples.chunk_rows,
    }
    if base.manifest.units and dataset.joint_units:
        wanted["units"] = tuple(dataset.joint_units)
    for key, value in wanted.items():
        if (own := getattr(base.manifest, key)) != value:
            raise FileError(folder, f"has {key} {own}, but this run has {value}")
    inherited = base.manifest.normalisation or samples.normalisation
    held = zip(dataset.joint_names, inherited.held, samples.normalisation.held, strict=False)
    if woken := [name for name, was_held, is_held in held if was_held and not is_held]:
        _log.warning(
            "the base never moved %s, so its normalisation hides their motion; use --encoder, not --base",
            ", ".join(woken),
        )
    samples.normalisation = inherited
    return base


def _inherited(base: Bundle) -> dict[str, Tensor]:
    """Memory starts anew, and so does the prefix's input, whose size may differ."""
    anew = ("reader.", "from_memory.", "from_prefix.")
    return {name: it for name, it in load_file(base.folder / WEIGHTS).items() if not name.startswith(anew)}


def _train_policy(run: Run, encoder: CompactEncoder, base: Bundle | None, shares_cache: bool) -> Outcome:
    samples, config, name = run.samples, run.config, _digest(encoder)
    # Rounded as the bundle stores it, so that training sees the tokens that a rollout will.
    encoder.load_state_dict(half_weights(encoder))
    on_cpu = FrozenEncoder(copy.deepcopy(encoder.requires_grad_(False).eval()).cpu())
    encoder.to(pick_device())
    torch.backends.cudnn.allow_tf32 = False  # it would blur millimetres

    def encode(images: np.ndarray) -> np.ndarray:
        tokens = encoder(torch.from_numpy(images).to(pick_device()).flatten(0, 1))
        return tokens.unflatten(0, images.shape[:2]).half().cpu().numpy()

    run.find_keyframes(name, lambda: on_cpu, spare_cores())
    frames = [*samples.all_frames, *run.memory_frames]
    # A run finds another's tokens only if both list the same frames.
    for other in method_names() if shares_cache else ():
        method = fitted_memory(MemoryChoice(name=other), samples, run.keyframes).method()
        frames += memory_frames(samples, run.keyframes, method)
    tokens = FrameCache(run.cache / f"tokens-{name}", samples, frames, IMAGE_PX, encode, spare_cores())
    histories = run.histories(tokens)
    delay_rows = config.delay_rows(samples.dataset.rate_hz, samples.chunk_rows)
    weights = _inherited(base) if base else {}
    hidden = len(weights["from_joints.bias"]) if base else config.compact_width
    policy = _new_policy(samples, run.memory, config.schedule.seed, hidden, delay_rows)
    policy.load_state_dict(weights, strict=False)
    policy.encoder = encoder
    loader = Loader(samples, histories, _TOGETHER, tokens=tokens)
    rehearsed = loader if histories.method.rehearses_on_tokens else Loader(samples, histories, _TOGETHER)
    run.rehearse(policy.reader, _instructed(rehearsed, samples), small=True)
    outcome = run.optimise(
        "policy",
        policy,
        _completed(loader, samples),
        lambda policy, batch: _loss(policy, batch["tokens"], batch),
        config.schedule,
        small=True,
    )
    if is_main():
        run.report(samples.normalisation)
        export_bundle(
            policy,
            run.out,
            replan_steps=config.replan_steps(samples.dataset.rate_hz, samples.chunk_rows),
            delay_rows=delay_rows,
            known_instructions=told_apart(samples.instructions),
            normalisation=samples.normalisation,
            **run.manifest_fields(outcome),
        )
    return outcome


def _learn_encoder(run: Run) -> CompactEncoder:
    """Train a whole policy with no memory, and keep its encoder."""
    _log.info("no encoder given: learning one from the dataset first")
    samples, schedule = run.samples, run.config.encoder_schedule
    policy = _new_policy(samples, MemoryChoice(name="none"), schedule.seed, run.config.compact_width)
    images = FrameCache(run.cache / "images", samples, samples.all_frames, IMAGE_PX, lambda images: images)

    def loss_of(policy: CompactPolicy, batch: Batch) -> Tensor:
        tokens = policy.encoder(batch["images"].flatten(0, 1)).unflatten(0, batch["images"].shape[:2])
        return _loss(policy, tokens, batch)

    run.optimise(
        "encoder", policy, _completed(Loader(samples, images=images), samples), loss_of, schedule, small=True
    )
    return policy.encoder


def _new_policy(
    samples: Samples, memory: MemoryChoice, seed: int, hidden: int, delay_rows: int = 0
) -> CompactPolicy:
    torch.manual_seed(seed)
    cameras, joints = len(samples.dataset.cameras), len(samples.dataset.joint_names)
    reader, instructed = memory.reader(WIDTH, cameras), bool(told_apart(samples.instructions))
    policy = CompactPolicy(reader, cameras, joints, samples.chunk_rows, delay_rows, instructed, hidden)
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


def _instructed(loader: Loader, samples: Samples) -> Callable[[Draw], Batch]:
    instructed = told_apart(samples.instructions)

    def batch_of(draw: Draw) -> Batch:
        batch = loader(draw)
        if not instructed:
            return batch | {"instruction": np.zeros((draw.size, FEATURES), np.float32)}
        return batch | {"instruction": np.array([instruction_features(it) for it in batch["instructions"]])}

    return batch_of


def _completed(loader: Loader, samples: Samples) -> Callable[[Draw], Batch]:
    instructed = _instructed(loader, samples)

    def batch_of(draw: Draw) -> Batch:
        batch = instructed(draw)
        noise = draw.normal(NOISE_DRAWS, *batch["actions"].shape[1:])
        return batch | {"noise": noise, "chances": draw.uniform(NOISE_DRAWS, 3)}

    return batch_of


def _loss(policy: CompactPolicy, tokens: Tensor, batch: Batch) -> Tensor:
    given = (batch["joints"], batch["memory"], batch["actions"], batch["valid"])
    return policy.loss(tokens, *given, batch["noise"], batch["chances"], batch["instruction"])
