"""A model on disk: a manifest, and the files that its policy family needs."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError, model_validator

from kemo_ros.errors import FileError, KemoError, unknown
from kemo_ros.events.settings import AutoSettings, Calibrated
from kemo_ros.files import inside
from kemo_ros.memory.method import MemoryChoice
from kemo_ros.policy.compact.instruction import check_instruction
from kemo_ros.policy.family import Family, FamilyName, find_family
from kemo_ros.policy.lerobot.checkpoint import IN_BUNDLE, Checkpoint, find_checkpoint, locate_model
from kemo_ros.policy.normalisation import Normalisation
from kemo_ros.resources import SHARE
from kemo_ros.robot import MAX_CAMERAS, MAX_JOINTS, Robot
from kemo_ros.runtime import fit
from kemo_ros.runtime.checkpoint import manifest_fields
from kemo_ros.settings import Settings, describe

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
ENCODER_GRAPH = "encoder.onnx"
POLICY_GRAPH = "policy.onnx"
MEMORY_GRAPH = "memory.onnx"  # only for a writer with a trained part
SAMPLES = "samples.npy"  # frames of its dataset, on which reduced precision is checked
DEFAULT_MEMORY = "auto"
# Every node opens the bundle. Only the one that loads them reads files larger than this.
_QUICK_BYTES = 2**25


class Manifest(Settings):
    format_version: int
    policy: FamilyName
    robot: str  # the name in the robot file, or the dataset's robot_type
    joints: tuple[str, ...] = Field(max_length=MAX_JOINTS)
    units: tuple[str, ...] | None  # per joint; None if the dataset did not say
    cameras: tuple[str, ...] = Field(max_length=MAX_CAMERAS)
    identities: dict[str, str] = Field(default_factory=dict)  # the cameras that filmed its dataset, if known
    rate_hz: PositiveFloat = Field(le=1000)
    image_px: PositiveInt = Field(le=4096)
    # Per camera, the (height, width) to cut out of the square, for a model that pads images itself.
    image_shapes: tuple[tuple[PositiveInt, PositiveInt], ...] = ()
    token_width: PositiveInt = Field(le=2**16)
    chunk_rows: int = Field(ge=2, le=10_000)
    replan_steps: PositiveInt
    delay_rows: NonNegativeInt = 0  # how many committed rows it was trained to continue
    known_instructions: tuple[str, ...] = ()  # if any, it refuses all others
    normalisation: Normalisation | None  # None: a LeRobot checkpoint keeps its own
    detector: Calibrated
    visual_filter: Literal["encoder", "dinov2", "none"]  # encoder: the policy's own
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
        for name, values in (*(self.normalisation or ()), ("units", self.units or ()), ("detector", scales)):
            if len(values) != len(self.joints) and (values or name not in ("units", "held")):
                raise ValueError(f"{name} has {len(values)} values for {len(self.joints)} joints")
        if len(self.image_shapes) not in (0, len(self.cameras)):
            raise ValueError(f"image_shapes has {len(self.image_shapes)} for {len(self.cameras)} cameras")
        return self


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _shipped() -> dict[str, Path]:
    return {path.parent.name: path.parent for path in sorted(SHARE.glob(f"models/*/{MANIFEST}"))}


def shipped_model(memory: str = DEFAULT_MEMORY) -> Path:
    folders = _shipped()
    if memory not in folders:
        raise KemoError(unknown("shipped memory", memory, folders))
    return folders[memory]


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def load(cls, folder: Path, robot: Robot | None = None) -> Self:
        """Open a bundle or a plain LeRobot checkpoint, by folder or hub name.

        A plain checkpoint takes what it does not say from `robot`, by default the simulator.
        """
        folder = locate_model(folder)
        if (folder / MANIFEST).is_file():
            bundle = cls(folder, Manifest.read(inside(folder, MANIFEST)))
            bundle.check_files(large=False)
            return bundle
        # A bundle's own checkpoint would run blind: its memory is not in it.
        checkpoint = None if (folder / IN_BUNDLE).exists() else find_checkpoint(folder)
        if not checkpoint:
            cause = f"is not a model: it has no {MANIFEST}, and is no LeRobot checkpoint"
            raise FileError(folder, cause if folder.exists() else "does not exist")
        fields = manifest_fields(checkpoint, robot or Robot.load())
        try:
            return cls(checkpoint.folder, Manifest(format_version=FORMAT_VERSION, **fields))
        except ValidationError as error:
            raise FileError(checkpoint.folder, describe(error)) from error

    @property
    def family(self) -> Family:
        return find_family(self.manifest.policy)

    @property
    def plain(self) -> bool:
        """Whether it is a LeRobot checkpoint with no manifest of its own."""
        return not (self.folder / MANIFEST).exists()

    @property
    def checkpoint(self) -> Checkpoint:
        """For the families that wrap one."""
        return Checkpoint(self.folder if self.plain else self.folder / IN_BUNDLE)

    @property
    def fingerprint(self) -> str:
        """Changes whenever the weights do."""
        weights = sorted(it for name, it in self.manifest.sha256.items() if name.endswith(".safetensors"))
        return hashlib.sha256("".join(weights).encode()).hexdigest()[:16]

    def check_files(self, large: bool) -> None:
        """That every file is there, and that the large or else the small ones match the manifest."""
        for name in () if self.plain else dict.fromkeys((*self.family.files, *self.manifest.sha256)):
            path = inside(self.folder, name)
            if not path.is_file():
                raise FileError(path, "is missing")
            if (path.stat().st_size > _QUICK_BYTES) == large and sha256(path) != self.manifest.sha256.get(
                name
            ):
                raise FileError(path, f"is damaged: its checksum differs from the one in {MANIFEST}")

    def check_fits(self, robot: Robot) -> None:
        fit.check_fits(self._source, self.manifest, robot)

    def check_instruction(self, text: str) -> None:
        trained = self.manifest.provenance.get("instructions", ())
        if self.family.needs_instruction and not text.strip() and "" not in trained:
            raise FileError(
                self.folder, "follows an instruction, and would move without one; give --instruction"
            )
        try:
            check_instruction(text, self.manifest.known_instructions)
        except KemoError as error:
            raise FileError(self.folder, error) from error

    def check_cameras(self, robot: Robot) -> None:
        fit.check_cameras(self._source, self.manifest, robot)

    @property
    def _source(self) -> Path:
        return self.folder if self.plain else self.folder / MANIFEST


def shipped_copy(fingerprint: str) -> Bundle | None:
    bundles = map(Bundle.load, _shipped().values())
    return next((bundle for bundle in bundles if bundle.fingerprint == fingerprint), None)
