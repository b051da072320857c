"""The detector for a dataset that has no model yet."""

from dataclasses import replace

import numpy as np

from kemo_ros.data.dataset import Dataset, Episode
from kemo_ros.data.frames import Frames
from kemo_ros.errors import KemoError, unknown
from kemo_ros.events.calibration import calibrate
from kemo_ros.events.paper import fit_visual_threshold
from kemo_ros.events.settings import DETECTORS, DetectorSettings
from kemo_ros.labelling.episodes import label_episode
from kemo_ros.labelling.samples import sample_frames
from kemo_ros.labelling.signals import detector_signals, signal_commands, signal_names
from kemo_ros.runtime.detection import Detection
from kemo_ros.runtime.dinov2 import IMAGE_PX, load_dinov2
from kemo_ros.runtime.encoder import Encoder

# Calibration reads no more than this, so its cost does not grow with the dataset.
_SAMPLE_EPISODES = 48
_SAMPLE_FRAMES = 60_000


def dataset_detection(
    dataset: Dataset, detector_name: str, vision: bool, engine: str, threads: int = 1
) -> Detection:
    """With `vision`, DINOv2 is the encoder."""
    detection = fit_detection(dataset, detector_name)
    if not (vision and dataset.cameras):
        return detection
    return replace(detection, encoder=dataset_encoder(dataset, engine, threads))


def dataset_encoder(dataset: Dataset, engine: str, threads: int = 1) -> Encoder:
    """DINOv2, checked on the dataset's own frames. Every command gets the same engine for it."""
    return load_dinov2(engine, len(dataset.cameras), sample_frames(dataset, IMAGE_PX), threads)


def fit_detection(dataset: Dataset, choice: str | DetectorSettings) -> Detection:
    """A detection from the joints alone."""
    names = signal_names(dataset)
    if choice == "auto":
        sample = _sample(dataset)
        commands = [rows for episode in sample if (rows := signal_commands(dataset, episode)) is not None]
        signals = [detector_signals(dataset, episode) for episode in sample]
        return Detection(calibrate(signals, commands, names, dataset.rate_hz), dataset.rate_hz, names, None)
    if isinstance(choice, str) and choice not in DETECTORS:
        raise KemoError(unknown("detector", choice, DETECTORS))
    return Detection(DetectorSettings() if isinstance(choice, str) else choice, dataset.rate_hz, names, None)


def fit_to_encoder(detection: Detection, dataset: Dataset) -> Detection:
    """The paper's visual threshold is DINOv2's. Refit it for another encoder, unless the user set one."""
    settings, encoder = detection.settings, detection.encoder
    if (
        not (encoder and isinstance(settings, DetectorSettings))
        or "min_visual_change" in settings.model_fields_set
    ):
        return detection

    def embeddings(episode: Episode, encoder: Encoder) -> list[np.ndarray]:
        peaks = label_episode(dataset, episode, replace(detection, encoder=None)).events
        with Frames(dataset, episode) as frames:
            return [encoder.embedding(frames.fitted(peak.step, encoder.image_px)) for peak in peaks]

    fitted = fit_visual_threshold(settings, (embeddings(episode, encoder) for episode in _sample(dataset)))
    return replace(detection, settings=fitted)


def _sample(dataset: Dataset) -> list[Episode]:
    """Episodes spread evenly through the dataset."""
    episodes = dataset.episodes
    affordable = _SAMPLE_FRAMES * len(episodes) // sum(episode.length for episode in episodes)
    count = min(len(episodes), _SAMPLE_EPISODES, max(affordable, 1))
    return [episodes[place * len(episodes) // count] for place in range(count)]
