"""A run's keyframes, found once: not again by each process, nor on resuming."""

import json
from collections.abc import Callable
from dataclasses import astuple
from importlib.metadata import version
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from kemo_ros.data.parsing import reading
from kemo_ros.events.detector import Event
from kemo_ros.events.settings import AutoSettings, Calibrated, DetectorSettings
from kemo_ros.files import digest
from kemo_ros.training.processes import make_once

_FORMAT_VERSION = 1

Found = tuple[AutoSettings | DetectorSettings, list[list[Event[int]]]]


def cached_keyframes(folder: Path, needs: object, find: Callable[[], Found]) -> Found:
    """What `find` gives: the detector, and each episode's keyframes. `needs` is all that they rest on."""
    path = folder / f"keyframes-{digest(_FORMAT_VERSION, version('kemo_ros'), needs)}.json"

    def write(draft: Path) -> None:
        settings, keyframes = find()
        rows = [[astuple(event) for event in events] for events in keyframes]
        draft.write_text(json.dumps([settings.model_dump(), rows], default=np.generic.item))

    make_once(path, write)
    with reading(path):
        values, rows = json.loads(path.read_bytes())
        return TypeAdapter(Calibrated).validate_python(values), [
            [Event(*row) for row in part] for part in rows
        ]
