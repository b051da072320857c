"""A LeRobot checkpoint on disk, read without LeRobot or torch."""

import difflib
import functools
import hashlib
import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from kemo_ros.errors import FileError, needs_extra
from kemo_ros.files import hub_name, inside
from kemo_ros.policy.family import Family

IN_BUNDLE = "lerobot"  # where a bundle keeps its checkpoint
CONFIG = "config.json"
MODEL = "model.safetensors"
ADAPTER = "adapter_model.safetensors"
PREPROCESSOR = "policy_preprocessor.json"
POSTPROCESSOR = "policy_postprocessor.json"
STATE, ACTION, IMAGE_PREFIX = "observation.state", "action", "observation.images."

# People name the folder of a training run or of one step, as often as the checkpoint's own.
_PLACES = (".", IN_BUNDLE, "pretrained_model", "checkpoints/last/pretrained_model")
_NOT_NEEDED = ("checkpoints/*", "training/*", "*.bin", "*.pt", "*.pth", "*.pkl", "*.py", "*.mp4", "*.gif")
_MAX_JSON_BYTES = 2**24
_SAMPLE_BYTES, _SAMPLES = 2**14, 256
_log = logging.getLogger(__name__)


def vla_family(name: str, unsupported: Sequence[str]) -> Family:
    """A family around LeRobot's policy of that name. `unsupported` are the options that it cannot run."""

    def objection(config: Mapping[str, Any]) -> str:
        if config.get("type") != name:
            return f"it is of type {config.get('type')}"
        if (config.get("normalization_mapping") or {}).get("VISUAL", "IDENTITY") != "IDENTITY":
            return "it normalises its images"
        return next((f"it has {option} on" for option in unsupported if config.get(option)), "")

    files = ("weights.safetensors", *(f"{IN_BUNDLE}/{file}" for file in (CONFIG, MODEL, PREPROCESSOR)))
    return Family(
        name,
        runtime="vla",
        trainer="vla",
        extra="vla",
        files=files,
        needs_instruction=True,
        objection=objection,
    )


def locate_model(path: Path) -> Path:
    """The folder of a hub name, downloaded if need be. Any other path, and any that exists, is unchanged."""
    if not (name := hub_name(path)):
        return path
    # A slip in a folder's name must not put a stranger's model on the robot.
    neighbours = [it.name for it in path.parent.glob("*/") if (it / "manifest.json").exists() or _holds(it)]
    for near in difflib.get_close_matches(path.name, neighbours, n=1):
        raise FileError(path, f"does not exist; did you mean '{path.with_name(near)}'?")
    try:
        with needs_extra("vla"):
            from huggingface_hub import snapshot_download

        folder = Path(snapshot_download(name, ignore_patterns=list(_NOT_NEEDED)))
    except Exception as error:  # whichever HTTP library the hub uses has errors of its own
        why = str(error).strip().partition("\n")[0]
        cause = f"no such folder here, and the hub did not give a model of that name ({why})"
        raise FileError(name, f"does not exist: {cause}") from error
    _log.info("%s is no folder here; using the hub's model, revision %s", name, folder.name[:8])
    return folder


def find_checkpoint(folder: Path) -> "Checkpoint | None":
    return Checkpoint(place) if (place := _holds(folder)) else None


def _holds(folder: Path) -> Path | None:
    return next((folder / place for place in _PLACES if (folder / place / CONFIG).is_file()), None)


def open_checkpoint(name: Path) -> "Checkpoint":
    """By folder or hub name."""
    folder = locate_model(name)
    if checkpoint := find_checkpoint(folder):
        return checkpoint
    cause = f"is not a LeRobot checkpoint: it has no {CONFIG}" if folder.exists() else "does not exist"
    raise FileError(name, cause)


def read_json(path: Path) -> dict[str, Any]:
    with _reading(path), path.open("rb") as file:
        return dict(json.loads(file.read(_MAX_JSON_BYTES)).items())


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise FileError(path, "is missing") from error
    except KeyError as error:
        raise FileError(path, f"has no entry {error}") from error
    except (OSError, ValueError, TypeError, AttributeError, IndexError, RecursionError) as error:
        raise FileError(path, f"is damaged: {error}") from error


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        for path in folder.glob("*.json"):  # LeRobot reads these by itself
            inside(folder, path.name)
        self.folder, self.config = folder, read_json(folder / CONFIG)
        with _reading(folder / CONFIG):
            self.kind = str(self.config["type"])
            features = (self.config["input_features"] or {}) | (self.config["output_features"] or {})
            self.shapes = {str(key): tuple(map(int, value["shape"])) for key, value in features.items()}
            self.image_keys = [key for key, value in features.items() if value["type"] == "VISUAL"]

    @property
    def weights(self) -> list[Path]:
        """Its own weight files: one, several shards, or an adapter's."""
        index = self.folder / f"{MODEL}.index.json"
        if index.is_file():
            with _reading(index):
                names = sorted(set(read_json(index)["weight_map"].values()))
        else:
            names = [ADAPTER if (self.folder / ADAPTER).is_file() else MODEL]
        paths = [inside(self.folder, name) for name in names]
        if missing := [path for path in paths if not path.is_file()]:
            raise FileError(missing[0], "is missing")
        return paths

    @property
    def adapted(self) -> "Checkpoint | None":
        """If it is a PEFT adapter, the checkpoint that it goes on."""
        if self.weights[0].name != ADAPTER:
            return None
        with _reading(path := self.folder / "adapter_config.json"):
            return open_checkpoint(Path(read_json(path)["base_model_name_or_path"]))

    @functools.cached_property
    def fingerprint(self) -> str:
        """Of its settings, its statistics and samples of its weights, which may be too long to read."""
        digest = hashlib.sha256()
        for path in (self.folder / CONFIG, *sorted(self.folder.glob("policy_*processor*")), *self.weights):
            with _reading(path), path.open("rb") as file:
                size = path.stat().st_size
                for start in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
                    file.seek(start)
                    digest.update(file.read(_SAMPLE_BYTES))
        return digest.hexdigest()

    @functools.cached_property
    def renamed(self) -> dict[str, str]:
        """For the features that its dataset named otherwise, the dataset's keys."""
        with _reading(self.folder / PREPROCESSOR):
            step = self._step("rename_observations_processor")
            return {new: old for old, new in step["config"]["rename_map"].items()} if step else {}

    @property
    def cameras(self) -> dict[str, str]:
        """Feature keys by the dataset's camera names, in the model's order. Unfilled slots are left out."""
        keys = [key for key in self.image_keys if "empty_camera" not in key]
        if renamed := [key for key in keys if key in self.renamed]:
            keys = [key for key in keys if key in renamed or self.statistics(key)]
        return {self.renamed.get(key, key).removeprefix(IMAGE_PREFIX): key for key in keys}

    def statistics(self, key: str) -> dict[str, np.ndarray]:
        """What its normalisation knows of a feature: `mean`, `q01` and so on. A base model has nothing."""
        parts = ((name.rpartition("."), values) for name, values in self._statistics.items())
        return {kind: values for (feature, _, kind), values in parts if feature == key}

    @functools.cached_property
    def _statistics(self) -> dict[str, np.ndarray]:
        with needs_extra("vla"):
            from safetensors import SafetensorError
            from safetensors.numpy import load_file

        with _reading(self.folder / PREPROCESSOR):
            name = (self._step("normalizer_processor") or {}).get("state_file")
        try:
            with _reading(path := inside(self.folder, name or "")):
                return load_file(path) if name else {}
        except SafetensorError as error:
            raise FileError(path, f"is damaged: {error}") from error

    def _step(self, name: str) -> dict[str, Any] | None:
        path = self.folder / PREPROCESSOR
        steps = read_json(path)["steps"] if path.exists() else ()
        return next((step for step in steps if step.get("registry_name") == name), None)

    @functools.cached_property
    def dataset_info(self) -> dict[str, Any]:
        """The info.json of the dataset that it was trained on, if that is on this computer."""
        path = self.folder / "train_config.json"
        with _reading(path):
            dataset = read_json(path)["dataset"] if path.is_file() else {}
            hub = Path(os.environ.get("HF_HOME") or "~/.cache/huggingface")
            home = Path(os.environ.get("HF_LEROBOT_HOME") or hub / "lerobot").expanduser()
            info = Path(dataset.get("root") or home / str(dataset.get("repo_id"))) / "meta" / "info.json"
        return read_json(info) if dataset and os.path.isfile(info) else {}  # noqa: PTH113 (never raises)
