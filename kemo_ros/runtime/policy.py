"""A bundle's policy, running from its compiled graphs."""

from dataclasses import dataclass

import numpy as np

from kemo_ros.memory.method import Recall
from kemo_ros.runtime.bundle import ENCODER_GRAPH, POLICY_GRAPH, Bundle
from kemo_ros.runtime.encoder import Encoder, Images
from kemo_ros.runtime.engine import Engine


def load_encoder(bundle: Bundle, engine: str = "auto") -> Encoder:
    return Encoder(Engine(bundle.folder / ENCODER_GRAPH, engine), bundle.manifest.image_px)


@dataclass(frozen=True)
class Plan:
    positions: np.ndarray  # (rows, joints), one step apart; row 0 is due at the observation's time
    attention: np.ndarray  # per keyframe recalled
    gate: float


class Policy:
    """Warm once constructed. Joints and cameras are in the manifest's order."""

    def __init__(self, bundle: Bundle, engine: str = "auto") -> None:
        self.manifest = manifest = bundle.manifest
        self.encoder = load_encoder(bundle, engine)
        self.engine = Engine(bundle.folder / POLICY_GRAPH, engine)
        writer = manifest.memory.method().writer(
            self.encoder.tokens, len(manifest.cameras), manifest.token_width
        )
        images = np.zeros((len(manifest.cameras), manifest.image_px, manifest.image_px, 3), np.uint8)
        self.plan(np.zeros(len(manifest.joints)), images, writer.recall, np.random.default_rng(0))

    def plan(self, joints: np.ndarray, images: Images, recall: Recall, rng: np.random.Generator) -> Plan:
        normalisation = self.manifest.normalisation
        inputs = {
            "tokens": self.encoder.tokens(images),
            "joints": normalisation.joints(joints),
            "noise": rng.standard_normal((self.manifest.chunk_rows, len(joints)), np.float32),
            **recall.arrays,
        }
        outputs = {
            name: value[0] for name, value in self.engine.run({k: v[None] for k, v in inputs.items()}).items()
        }
        return Plan(
            normalisation.positions(outputs["actions"], joints),
            outputs.get("attention", np.zeros(0))[: len(recall.keyframe_ids)],
            float(outputs.get("gate", 0.0)),
        )
