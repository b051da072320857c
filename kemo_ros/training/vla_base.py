"""A base checkpoint, made ready for a dataset's joints and cameras.

One that was already fine-tuned for them keeps its normalisation. Any other gets the dataset's.
"""

import logging
from typing import Any

import numpy as np
import torch
from lerobot.configs import FeatureType, NormalizationMode, PolicyFeature
from lerobot.policies.factory import make_pre_post_processors
from lerobot.processor import (
    AbsoluteActionsProcessorStep,
    NormalizerProcessorStep,
    RelativeActionsProcessorStep,
)

from kemo_ros.data.dataset import Dataset
from kemo_ros.data.frames import Frames
from kemo_ros.errors import FileError
from kemo_ros.policy.family import Family
from kemo_ros.policy.lerobot.checkpoint import ACTION, CONFIG, IMAGE_PREFIX, STATE, Checkpoint
from kemo_ros.policy.lerobot.model import loading
from kemo_ros.policy.lerobot.vla import Vla
from kemo_ros.policy.normalisation import Normalisation
from kemo_ros.robot import is_gripper
from kemo_ros.training.config import TrainingConfig
from kemo_ros.training.samples import Samples

_CHECKED_SAMPLES = 512
_FARTHEST = 50.0  # in normalised units; beyond it, one joint's error would drown the loss
_log = logging.getLogger(__name__)


def misfit(base: Checkpoint, dataset: Dataset, config: TrainingConfig) -> str:
    """Why `base` is not already a policy for this dataset's robot; empty if it is."""
    names = dataset.joint_names
    named = tuple(base.config.get("action_feature_names") or names)
    counts = {np.size(values) for key in (STATE, ACTION) for values in base.statistics(key).values()}
    if not (base.statistics(STATE) and base.statistics(ACTION)):
        return "it has no statistics of joints and actions"
    if max(counts) != len(names) or not named == names == dataset.action_names:
        return "it has other joints, or has them in another order"
    if missing := [name for name in base.cameras if name not in dataset.cameras]:
        return f"it needs a camera named '{missing[0]}'"
    if config.cameras and config.cameras != tuple(base.cameras):
        return f"its cameras are {', '.join(base.cameras)}"
    if (
        "chunk_s" in config.model_fields_set
        and round(config.chunk_s * dataset.rate_hz) != base.config["chunk_size"]
    ):
        return f"its chunks have {base.config['chunk_size']} rows"
    return ""


def image_sizes(samples: Samples) -> list[tuple[int, int]]:
    """Each camera's (height, width)."""
    with Frames(samples.dataset, samples.spans[0].episode) as frames:
        return [(image.shape[0], image.shape[1]) for image in frames.raw(0)]


def load(
    family: Family, base: Checkpoint, samples: Samples, fitted: bool, dtype: torch.dtype, delay_rows: int
) -> tuple[Vla, Normalisation | None]:
    """The model with its processors, and their normalisation if it is the dataset's."""
    changes: dict[str, Any] = {"dtype": dtype, "rtc_training_max_delay": delay_rows}
    model: Vla = family.model()(base, **changes | ({} if fitted else _features(base, samples)))
    if not fitted:
        _log.info("normalising by the dataset's statistics")
        return model, _normalise_anew(model, samples)
    _log.info("%s already drives this robot, so it keeps its normalisation", base.folder)
    model.load_processors()
    _check_scale(model, samples)
    return model, None


def _features(base: Checkpoint, samples: Samples) -> dict[str, Any]:
    names, most = (
        samples.dataset.joint_names,
        min(base.config["max_state_dim"], base.config["max_action_dim"]),
    )
    if len(names) > most:
        raise FileError(
            base.folder / CONFIG, f"takes at most {most} joints, and the dataset has {len(names)}"
        )
    images = {
        IMAGE_PREFIX + name: PolicyFeature(FeatureType.VISUAL, (3, *size))
        for name, size in zip(samples.dataset.cameras, image_sizes(samples), strict=True)
    }
    return {
        "input_features": {STATE: PolicyFeature(FeatureType.STATE, (len(names),)), **images},
        "output_features": {ACTION: PolicyFeature(FeatureType.ACTION, (len(names),))},
        "empty_cameras": 0,
        "chunk_size": samples.chunk_rows,
        "n_action_steps": samples.chunk_rows,
        "action_feature_names": list(names),
        "use_relative_actions": True,
        "relative_exclude_joints": list(filter(is_gripper, names)),
    }


def _normalise_anew(model: Vla, samples: Samples) -> Normalisation:
    """LeRobot's processors, holding our statistics: of offsets, not of positions, and with floored scales."""
    names, normalisation = list(samples.dataset.joint_names), samples.normalisation
    if model.config.normalization_mapping["STATE"] != NormalizationMode.MEAN_STD:
        normalisation = _by_quantiles(samples)
    scales = {
        STATE: (normalisation.joint_mean, normalisation.joint_std),
        ACTION: (normalisation.action_mean, normalisation.action_std),
    }
    statistics = {}
    for key, pair in scales.items():
        centre, scale = torch.tensor(pair)
        # Whichever of its modes the config names then does the same.
        ends = dict.fromkeys(("q01", "q10", "min"), centre - scale) | dict.fromkeys(
            ("q99", "q90", "max"), centre + scale
        )
        statistics[key] = {
            name: values.clone() for name, values in {"mean": centre, "std": scale, **ends}.items()
        }
    with loading(model.checkpoint.folder / CONFIG):
        model.pre, model.post = make_pre_post_processors(model.config, dataset_stats=statistics)
    if not any(isinstance(step, RelativeActionsProcessorStep) for step in model.pre.steps):
        offsets = RelativeActionsProcessorStep(True, list(filter(is_gripper, names)), names)
        at = [type(step) for step in model.pre.steps].index(NormalizerProcessorStep)
        model.pre.steps = [*model.pre.steps[:at], offsets, *model.pre.steps[at:]]
        model.post.steps = [*model.post.steps, AbsoluteActionsProcessorStep(True, offsets)]
    return normalisation


def _by_quantiles(samples: Samples) -> Normalisation:
    """Percentiles 1 to 99 become -1 to 1, as in pi0.5's pretraining; no scale is below the floored one."""
    spread, some = samples.normalisation, samples.spread()
    joints = samples.joints[some]
    offsets = (samples.chunks(some) - (joints * spread.relative)[:, None]).reshape(-1, joints.shape[1])
    fields = {}
    for kind, values in (("joint", joints), ("action", offsets)):
        low, high = np.quantile(values, [0.01, 0.99], axis=0)
        fields[f"{kind}_mean"] = ((low + high) / 2).tolist()
        fields[f"{kind}_std"] = np.maximum((high - low) / 2, getattr(spread, f"{kind}_std")).tolist()
    return Normalisation(relative=spread.relative, **fields)


def _check_scale(model: Vla, samples: Samples) -> None:
    """LeRobot does not floor a scale, so a joint that stood still for the base explodes if it now moves."""
    some = samples.spread(_CHECKED_SAMPLES)
    joints, positions = (
        torch.tensor(it, dtype=torch.float32) for it in (samples.joints[some], samples.chunks(some))
    )
    farthest = model.preprocess(joints, [""] * len(some), positions)[ACTION].abs().amax((0, 1))
    if farthest.max() > _FARTHEST:
        name = samples.dataset.joint_names[int(farthest.argmax())]
        cause = f"its normalisation turns this dataset's {name} into {farthest.max():.0f}, where 1 is usual"
        raise FileError(model.checkpoint.folder, f"{cause}; check the units, or start from a base model")
