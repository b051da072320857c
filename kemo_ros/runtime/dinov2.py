"""DINOv2, the paper's visual filter. It is compiled on first use; after that it needs no torch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from kemo_ros.errors import KemoError, needs_extra
from kemo_ros.events.settings import DetectorSettings
from kemo_ros.runtime.encoder import Encoder
from kemo_ros.runtime.engines.accuracy import cosines
from kemo_ros.runtime.engines.interface import EMBEDDING, Arrays, Effect
from kemo_ros.runtime.torch_encoder import compile_encoder

if TYPE_CHECKING:
    from torch import nn

MODEL = "facebook/dinov2-small"
IMAGE_PX = 224
IDENTITY = "dinov2-small-2"  # renumbered whenever the module changes
_THRESHOLD = DetectorSettings().min_visual_change


def dinov2_module() -> "nn.Module":
    with needs_extra("train"):
        from kemo_ros.runtime.dinov2_module import Dinov2
    return Dinov2(MODEL, IMAGE_PX)


def _distances(frames: Sequence[Arrays]) -> np.ndarray:
    """Between every two frames, per camera: what a detector holds against its threshold.

    Errors grow with the root of a distance, so each is scaled to what it would be at the threshold.
    """
    embeddings = np.array([frame[EMBEDDING] for frame in frames])
    distances = 1 - cosines(embeddings[:, None], embeddings[None])
    return 2 * np.sqrt(_THRESHOLD * np.maximum(distances, 0))


def load_dinov2(
    engine: str = "auto", cameras: int = 1, samples: np.ndarray | None = None, threads: int = 1
) -> Encoder:
    """Without `samples`, which are real frames at IMAGE_PX, it stays in FP32."""
    effect = Effect("distances between frames", _distances, _THRESHOLD / 10)
    try:
        return compile_encoder(dinov2_module, IDENTITY, IMAGE_PX, cameras, engine, samples, effect, threads)
    except KemoError as error:
        raise KemoError(f"cannot run {MODEL} (--no-vision does without it): {error}") from error
