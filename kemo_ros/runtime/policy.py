"""What every policy offers to the graph, to evaluation and to the server."""

import importlib
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from kemo_ros.errors import needs_extra
from kemo_ros.events.detector import Frame
from kemo_ros.memory.method import Arrays, Method, Recall, Write, Writer
from kemo_ros.runtime.bundle import ENCODER_GRAPH, MEMORY_GRAPH, Bundle, Manifest
from kemo_ros.runtime.dinov2 import load_dinov2
from kemo_ros.runtime.encoder import Encoder, Images
from kemo_ros.runtime.engine import Engine

WRITTEN = "written_"  # ahead of the memory graph's outputs, which may be named like its inputs
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Observation:
    """Joints and cameras are in the manifest's order."""

    joints: np.ndarray
    images: Images
    instruction: str = ""
    # The last chunk's unplayed rows (rows, joints), as absolute positions. Row 0 is due now.
    leftover: np.ndarray | None = None
    delay_steps: int = 0  # how many of those rows will have been played when the plan arrives


@dataclass(frozen=True)
class Plan:
    positions: np.ndarray  # (rows, joints), one step apart; row 0 is due at the observation's time
    attention: np.ndarray  # per keyframe recalled
    gate: float
    events: np.ndarray = field(default_factory=lambda: np.zeros(0))  # each kind's probability, then none's
    progress: float | None = None  # the share of the work that the memory takes to be done
    phrases: tuple[str, ...] = ()  # the history that it was made with

    @classmethod
    def of(cls, positions: np.ndarray, outputs: Arrays, recall: Recall, method: Method) -> Self:
        """`outputs` are the reader's, for one sample."""
        return cls(
            positions,
            outputs.get("attention", np.zeros(0))[: len(recall.keyframe_ids)],
            float(outputs.get("gate", 0.0)),
            outputs.get("events", np.zeros(0)),
            float(outputs["progress"]) if "progress" in outputs else None,
            method.recited(recall.arrays),
        )


class Policy(ABC):
    """Holds no episode's state, so that one policy can serve several."""

    manifest: Manifest
    engine_name: str

    @abstractmethod
    def tokens(self, images: Images) -> np.ndarray:
        """A keyframe through the policy's own encoder: (cameras, tokens, width)."""

    @abstractmethod
    def plan(self, observation: Observation, recall: Recall, rng: np.random.Generator) -> Plan:
        """The next chunk, continuing `observation.leftover` if the model can. All noise comes from `rng`."""

    def write(self, arrays: Arrays) -> dict[str, np.ndarray]:
        """The trained part of its writer."""
        return {}

    def writer(self, look: Callable[[Frame], Images]) -> Writer[Frame]:
        """An empty memory. `look` gives a frame's images."""
        return self.writer_of(lambda frame: self.tokens(look(frame)))

    def writer_of(self, encode: Callable[[Frame], np.ndarray]) -> Writer[Frame]:
        """The same, for a caller that keeps the results of `tokens`."""
        manifest = self.manifest
        plain = manifest.memory.method().writer(encode, len(manifest.cameras), manifest.token_width)
        return plain.with_weights(self.write)

    def blank(self) -> Observation:
        manifest = self.manifest
        images = np.zeros((len(manifest.cameras), manifest.image_px, manifest.image_px, 3), np.uint8)
        return Observation(
            np.zeros(len(manifest.joints)), images, min(manifest.known_instructions, default="")
        )

    def warm(self) -> None:
        """Pay for the slow first run now."""
        self.plan(self.blank(), self.writer(np.asarray).recall, np.random.default_rng(0))


def load_policy(bundle: Bundle, engine: str = "auto") -> Policy:
    """The bundle's policy, warm."""
    bundle.check_files(large=True)
    if assumed := bundle.manifest.provenance.get("assumed"):
        _log.warning("the checkpoint does not say its %s, so the robot file's is used", " or ".join(assumed))
    with needs_extra(bundle.family.extra):
        policy: Policy = importlib.import_module(f"{__package__}.{bundle.family.runtime}").POLICY(
            bundle, engine
        )
    policy.warm()
    return policy


def load_encoder(bundle: Bundle, engine: str = "auto") -> Encoder | None:
    """The encoder that the bundle's detector sees through, if it looks at images."""
    cameras = len(bundle.manifest.cameras)
    if bundle.manifest.visual_filter != "encoder":
        return load_dinov2(engine, cameras) if bundle.manifest.visual_filter == "dinov2" else None
    return Encoder(Engine(bundle.folder / ENCODER_GRAPH, engine, batch=cameras), bundle.manifest.image_px)


def load_write(bundle: Bundle, engine: str = "auto") -> Write:
    """The trained part of the writer, for a bundle that `shares_encoder`."""
    if MEMORY_GRAPH not in bundle.manifest.sha256:
        return lambda arrays: {}
    graph = Engine(bundle.folder / MEMORY_GRAPH, engine)

    def write(arrays: Arrays) -> dict[str, np.ndarray]:
        outputs = graph.run({name: array[None] for name, array in arrays.items()})
        return {name.removeprefix(WRITTEN): value[0] for name, value in outputs.items()}

    return write


def shares_encoder(bundle: Bundle) -> bool:
    """Whether `load_encoder` gives the policy's own, so that another process can encode its keyframes."""
    return bundle.manifest.visual_filter == "encoder"
