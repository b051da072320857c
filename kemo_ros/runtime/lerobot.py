"""Any LeRobot policy that predicts chunks, run by LeRobot."""

import threading

import cv2
import numpy as np
import torch
from torch import Tensor

from kemo_ros.errors import KemoError
from kemo_ros.memory.method import Recall
from kemo_ros.policy.lerobot.checkpoint import CONFIG
from kemo_ros.policy.lerobot.model import loading
from kemo_ros.runtime.bundle import Bundle
from kemo_ros.runtime.encoder import Images
from kemo_ros.runtime.engines.catalogue import KINDS, parse_engine
from kemo_ros.runtime.policy import Observation, Plan, Policy


def torch_device(engine: str) -> torch.device:
    """Where the torch part of a policy runs, given the engine that was asked for."""
    name, gpu = parse_engine(engine)[0], torch.cuda.is_available()
    wants_gpu = name in KINDS and KINDS[name].on_gpu
    if wants_gpu and not gpu:
        raise KemoError(f"engine {engine} cannot start: torch sees no NVIDIA GPU")
    return torch.device("cuda" if wants_gpu or (name == "auto" and gpu) else "cpu")


def unpadded(square: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Undo `fit_square` for a camera of that (height, width), in one image or a stack of them."""
    size_px = square.shape[-2]
    height, width = (max(1, side * size_px // max(shape)) for side in shape)
    top, left = (size_px - height) // 2, (size_px - width) // 2
    image = square[..., top : top + height, left : left + width, :]
    if (height, width) == shape:
        return image
    resized = [
        cv2.resize(one, shape[::-1], interpolation=cv2.INTER_AREA)
        for one in image.reshape(-1, height, width, 3)
    ]
    return np.array(resized).reshape(*image.shape[:-3], *shape, 3)


class LeRobotRuntime(Policy):
    """It has no memory, and the planner alone joins its chunks."""

    def __init__(self, bundle: Bundle, engine: str = "auto") -> None:
        self.manifest, self._device = bundle.manifest, torch_device(engine)
        self.engine_name = f"torch-{self._device.type}"
        if engine not in ("auto", self.engine_name):
            raise KemoError(f"engine {engine} cannot run {bundle.folder}; choose torch-cuda or torch-cpu")
        checkpoint = bundle.checkpoint
        self._keys, self._model = list(checkpoint.cameras.values()), bundle.family.model()(checkpoint)
        with loading(checkpoint.folder / CONFIG):
            self._model.policy.chunk_inference_spec()  # refuses a policy that needs every frame
        self._model.load_processors()
        self._model.to(self._device)
        self._lock = threading.Lock()  # LeRobot's processors keep the last state that they saw

    def tokens(self, images: Images) -> np.ndarray:
        raise KemoError("a LeRobot checkpoint has no memory; kemo train adds one to pi0.5 and SmolVLA")

    @torch.no_grad()
    def plan(self, observation: Observation, recall: Recall, rng: np.random.Generator) -> Plan:
        views = zip(self._keys, observation.images, self.manifest.image_shapes, strict=True)
        images = {
            key: torch.tensor(unpadded(image, shape)).permute(2, 0, 1) / 255 for key, image, shape in views
        }
        joints = torch.tensor(observation.joints[None], dtype=torch.float32)
        with self._lock:
            torch.manual_seed(int(rng.integers(2**62)))
            batch = self._model.preprocess(joints, [observation.instruction], images=images)
            batch = {key: it.to(self._device) if isinstance(it, Tensor) else it for key, it in batch.items()}
            self._model.policy.reset()
            positions = self._model.positions(self._model.policy.predict_action_chunk(batch))
        return Plan(positions[0].double().numpy(), np.zeros(0), 0.0)


POLICY = LeRobotRuntime
