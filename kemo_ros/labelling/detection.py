"""The detector for a dataset that has no model yet."""

from kemo_ros.data.dataset import Dataset
from kemo_ros.errors import KemoError, unknown
from kemo_ros.events.settings import DETECTORS
from kemo_ros.labelling.signals import signal_names
from kemo_ros.runtime.detection import Detection
from kemo_ros.runtime.dinov2 import load_dinov2


def dataset_detection(dataset: Dataset, detector_name: str, vision: bool, engine: str) -> Detection:
    if detector_name not in DETECTORS:
        raise KemoError(unknown("detector", detector_name, DETECTORS))
    encoder = load_dinov2(engine) if vision and dataset.cameras else None
    return Detection(DETECTORS[detector_name], dataset.rate_hz, signal_names(dataset), encoder)
