"""Fits the de-duplication threshold to an encoder, since each has its own scale of distances."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from kemo_ros.events.detector import visual_change
from kemo_ros.events.settings import DetectorSettings

_SHARE_OF_TYPICAL_CHANGE = 0.1


def calibrate(settings: DetectorSettings, episodes: Iterable[Sequence[np.ndarray]]) -> DetectorSettings:
    """Set the threshold from each episode's candidate embeddings, in order.

    Most neighbouring candidates are different events, so their median distance is a real change,
    and a small share of it is a repeat.
    """
    changes = [visual_change(*pair) for embeddings in episodes for pair in itertools.pairwise(embeddings)]
    if not changes:
        return settings
    threshold = max(0.0, _SHARE_OF_TYPICAL_CHANGE * float(np.median(changes)))
    return settings.model_copy(update={"min_visual_change": threshold})
