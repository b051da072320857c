"""The keyframes to train on, and the detector that will find the same ones live."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from kemo_ros.data.dataset import Dataset, Episode
from kemo_ros.errors import FileError
from kemo_ros.events.detector import Event
from kemo_ros.events.settings import AutoSettings, DetectorSettings
from kemo_ros.labelling.detection import fit_detection, fit_to_encoder
from kemo_ros.labelling.episodes import label_episode, label_episodes
from kemo_ros.labelling.labels_file import Corrections
from kemo_ros.labelling.signals import signal_names
from kemo_ros.runtime.encoder import Encoder
from kemo_ros.training.batches import forked


def find_keyframes(
    datasets: Sequence[Dataset],
    choice: str | DetectorSettings,
    encoder: Encoder | None,
    corrections: Corrections,
    forks: int = 0,
) -> tuple[AutoSettings | DetectorSettings, list[list[Event[int]]]]:
    """The settings for the bundle, calibrated on the first dataset, and each episode's keyframes."""
    first = datasets[0]
    if others := [dataset for dataset in datasets if signal_names(dataset) != signal_names(first)]:
        raise FileError(
            others[0].root, f"orders its joints unlike {first.root}; merge them with kemo data convert"
        )
    detection = fit_to_encoder(replace(fit_detection(first, choice), encoder=encoder), first)

    def keyframes_of(dataset: Dataset) -> Iterable[list[Event[int]]]:
        def find(episode: Episode) -> list[Event[int]]:
            return label_episode(dataset, episode, detection, corrections.get(episode.index)).keyframes

        if forks:  # the detector is Python, so threads would take turns
            return forked(find, dataset.episodes, forks)
        return (
            labels.keyframes for labels in label_episodes(dataset, dataset.episodes, detection, corrections)
        )

    keyframes = [events for dataset in datasets for events in keyframes_of(dataset)]
    settings = detection.settings
    if isinstance(settings, AutoSettings):
        # A policy that never saw a scene change could only be misled by one, such as a passer-by.
        seen = any(not np.isnan(event.visual_change) for events in keyframes for event in events)
        settings = settings.model_copy(update={"watch_scene": settings.watch_scene and seen})
    return settings, keyframes
