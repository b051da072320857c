"""The keyframes to train on, and the detector that will find the same ones live."""

from dataclasses import replace

import numpy as np
import torch

from kemo_ros.data.dataset import Dataset
from kemo_ros.events.detector import Event
from kemo_ros.events.settings import AutoSettings, DetectorSettings
from kemo_ros.labelling.detection import fit_detection, fit_to_encoder
from kemo_ros.labelling.episodes import label_episodes
from kemo_ros.labelling.labels_file import Corrections
from kemo_ros.policy.vision import IMAGE_PX, CompactEncoder, global_embedding
from kemo_ros.runtime.encoder import Encoder, Images


class FrozenEncoder(Encoder):
    """Stands in for the bundle's compiled encoder, which does not exist yet."""

    def __init__(self, module: CompactEncoder, device: torch.device) -> None:
        self._module, self._device, self.image_px = module, device, IMAGE_PX

    def tokens(self, images: Images) -> np.ndarray:
        return self._module(torch.from_numpy(np.asarray(images)).to(self._device)).cpu().numpy()

    def embedding(self, images: Images) -> np.ndarray:
        return global_embedding(self.tokens(images))


def find_keyframes(
    dataset: Dataset, choice: str | DetectorSettings, encoder: Encoder, corrections: Corrections
) -> tuple[AutoSettings | DetectorSettings, list[list[Event[int]]]]:
    """The settings for the bundle, and each episode's keyframes."""
    detection = fit_to_encoder(replace(fit_detection(dataset, choice), encoder=encoder), dataset)
    keyframes = [
        labels.keyframes for labels in label_episodes(dataset, dataset.episodes, detection, corrections)
    ]
    settings = detection.settings
    if isinstance(settings, AutoSettings):
        # A policy that never saw a scene change could only be misled by one, such as a passer-by.
        seen = any(not np.isnan(event.visual_change) for events in keyframes for event in events)
        settings = settings.model_copy(update={"watch_scene": settings.watch_scene and seen})
    return settings, keyframes
