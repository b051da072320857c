"""A model on disk: a manifest, float16 weights, and ONNX graphs that point into those weights."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from kemo_ros.errors import FileError, KemoError, unknown
from kemo_ros.events.settings import AutoSettings, Calibrated
from kemo_ros.memory.method import MemoryChoice
from kemo_ros.policy.normalisation import Normalisation
from kemo_ros.resources import SHARE
from kemo_ros.robot import Robot
from kemo_ros.settings import Settings

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
ENCODER_GRAPH = "encoder.onnx"
POLICY_GRAPH = "policy.onnx"
FILES = (WEIGHTS, ENCODER_GRAPH, POLICY_GRAPH)
DEFAULT_MEMORY = "kemo"


class Manifest(Settings):
    format_version: int
    policy: Literal["compact"]
    robot: str  # the name in the robot file, or the dataset's robot_type
    joints: tuple[str, ...]
    units: tuple[str, ...] | None  # per joint; None if the dataset did not say
    cameras: tuple[str, ...]
    identities: dict[str, str] = Field(default_factory=dict)  # the cameras that filmed its dataset, if known
    rate_hz: PositiveFloat
    image_px: PositiveInt
    token_width: PositiveInt
    chunk_rows: int = Field(ge=2)
    replan_steps: PositiveInt
    normalisation: Normalisation
    detector: Calibrated
    visual_filter: Literal["encoder"]  # the policy's own
    memory: MemoryChoice
    sha256: dict[str, str]
    provenance: dict[str, Any]

    @model_validator(mode="before")
    @classmethod
    def _check_version(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise ValueError(
                f"format {values['format_version']} is not one this release reads; upgrade kemo_ros"
            )
        return values

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        scales = self.detector.scales if isinstance(self.detector, AutoSettings) else self.joints
        for name, values in (*self.normalisation, ("units", self.units or self.joints), ("detector", scales)):
            if len(values) != len(self.joints):
                raise ValueError(f"{name} has {len(values)} values for {len(self.joints)} joints")
        return self


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def shipped_model(memory: str = DEFAULT_MEMORY) -> Path:
    names = [path.parent.name for path in (SHARE / "models").glob(f"*/{MANIFEST}")]
    if memory not in names:
        raise KemoError(unknown("shipped memory", memory, names))
    return SHARE / "models" / memory


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Open a bundle, checking every file against the manifest."""
        if not (folder / MANIFEST).is_file():
            raise FileError(
                folder, f"is not a model: it has no {MANIFEST}" if folder.exists() else "does not exist"
            )
        manifest = Manifest.read(folder / MANIFEST)
        for name in FILES:
            if not (folder / name).is_file():
                raise FileError(folder / name, "is missing")
            if sha256(folder / name) != manifest.sha256.get(name):
                raise FileError(folder / name, f"is damaged: its checksum differs from the one in {MANIFEST}")
        return cls(folder, manifest)

    @property
    def fingerprint(self) -> str:
        return self.manifest.sha256[WEIGHTS][:16]

    def check_fits(self, robot: Robot) -> None:
        """Refuse a robot that the model was not trained for. Joints and cameras match by name."""
        manifest = self.manifest
        units = {joint.name: joint.unit for joint in robot.joints}
        if differing := sorted(set(manifest.joints) ^ set(units)):
            cause = f"only the {'robot' if differing[0] in units else 'model'} has joint '{differing[0]}'"
        elif missing := [name for name in manifest.cameras if name not in robot.camera_names]:
            cause = f"it needs a camera named '{missing[0]}'"
        elif (
            manifest.units
            and (robot_units := tuple(units[name] for name in manifest.joints)) != manifest.units
        ):
            cause = f"its joints are in {', '.join(manifest.units)}, the robot's in {', '.join(robot_units)}"
        elif manifest.rate_hz != robot.step_rate_hz:
            cause = f"it runs at {manifest.rate_hz:g} Hz, the robot at {robot.step_rate_hz} Hz"
        elif manifest.robot != robot.name:
            cause = f"it was trained on the robot '{manifest.robot}'"
        else:
            return
        raise FileError(self.folder / MANIFEST, f"does not fit the robot '{robot.name}': {cause}")

    def check_cameras(self, robot: Robot) -> None:
        """Refuse cameras other than those it was trained through: two of them may have traded places."""
        for name in self.manifest.cameras:
            trained, present = self.manifest.identities.get(name), robot.identities[name]
            if trained not in (None, present):
                cause = f"was trained with {trained} as camera '{name}', which is now {present}"
                raise FileError(
                    self.folder / MANIFEST, f"{cause}; if it sees the same view, pass --other-cameras"
                )
