"""The compact policy, running from its compiled graphs."""

import numpy as np

from kemo_ros.errors import FileError
from kemo_ros.memory.method import Arrays, Recall
from kemo_ros.policy.compact.instruction import check_instruction, instruction_features
from kemo_ros.policy.prefix import prefix_of
from kemo_ros.runtime.bundle import MANIFEST, POLICY_GRAPH, Bundle
from kemo_ros.runtime.encoder import Images
from kemo_ros.runtime.engine import Engine
from kemo_ros.runtime.policy import Observation, Plan, Policy, load_encoder, load_write, shares_encoder

# Full noise now and then picks a rare way on, and a task of many moves then seldom ends well.
NOISE_SCALE = 0.4


class CompactRuntime(Policy):
    def __init__(self, bundle: Bundle, engine: str = "auto") -> None:
        self.manifest = bundle.manifest
        encoder = load_encoder(bundle, engine)
        if not (encoder and shares_encoder(bundle) and bundle.manifest.normalisation):
            raise FileError(
                bundle.folder / MANIFEST, "a compact policy needs its normalisation and its encoder"
            )
        self.encoder, self._normalisation = encoder, bundle.manifest.normalisation
        self._engine = Engine(bundle.folder / POLICY_GRAPH, engine)
        self._method, self._write = bundle.manifest.memory.method(), load_write(bundle, engine)
        self.engine_name = self._engine.name

    def tokens(self, images: Images) -> np.ndarray:
        return self.encoder.tokens(images)

    def write(self, arrays: Arrays) -> dict[str, np.ndarray]:
        return self._write(arrays)

    def plan(self, observation: Observation, recall: Recall, rng: np.random.Generator) -> Plan:
        normalisation, joints = self._normalisation, observation.joints
        inputs = {
            "tokens": self.tokens(observation.images),
            "joints": normalisation.joints(joints),
            "noise": NOISE_SCALE * rng.standard_normal((self.manifest.chunk_rows, len(joints)), np.float32),
            **self._prefix(observation),
            **recall.arrays,
        }
        if known := self.manifest.known_instructions:
            check_instruction(observation.instruction, known)
            inputs["instruction"] = instruction_features(observation.instruction)
        batch = {name: array[None] for name, array in inputs.items()}
        outputs = {name: value[0] for name, value in self._engine.run(batch).items()}
        return Plan.of(normalisation.positions(outputs["actions"], joints), outputs, recall, self._method)

    def _prefix(self, observation: Observation) -> dict[str, np.ndarray]:
        rows, joints = self.manifest.chunk_rows, observation.joints
        leftover = observation.leftover
        if leftover is None:
            prefix, weights = np.zeros((rows, len(joints)), np.float32), np.zeros(rows, np.float32)
        else:
            positions, weights = prefix_of(leftover, observation.delay_steps, rows)
            # Actions are offsets from the observed joints, which have moved since these rows were planned.
            prefix = self._normalisation.actions(positions, joints)
        return {"prefix": prefix, "prefix_weights": weights}


POLICY = CompactRuntime
