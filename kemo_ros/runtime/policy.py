"""What every policy offers to the graph, to evaluation and to the server."""

import importlib
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kemo_ros.errors import needs_extra
from kemo_ros.events.detector import Frame
from kemo_ros.memory.method import Recall, Writer
from kemo_ros.runtime.bundle import ENCODER_GRAPH, Bundle, Manifest
from kemo_ros.runtime.dinov2 import load_dinov2
from kemo_ros.runtime.encoder import Encoder, Images
from kemo_ros.runtime.engine import Engine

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

    def writer(self, look: Callable[[Frame], Images]) -> Writer[Frame]:
        """An empty memory. `look` gives a frame's images."""
        manifest = self.manifest
        return manifest.memory.method().writer(
            lambda frame: self.tokens(look(frame)), len(manifest.cameras), manifest.token_width
        )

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


def shares_encoder(bundle: Bundle) -> bool:
    """Whether `load_encoder` gives the policy's own, so that another process can encode its keyframes."""
    return bundle.manifest.visual_filter == "encoder"
