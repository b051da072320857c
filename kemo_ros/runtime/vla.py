"""pi0.5 or SmolVLA, with its memory, running in torch."""

import hashlib
import threading
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from kemo_ros.errors import KemoError
from kemo_ros.memory.method import Arrays, Recall
from kemo_ros.memory.reader import batch_of_one
from kemo_ros.policy.lerobot.checkpoint import ACTION, STATE
from kemo_ros.policy.lerobot.flow import integrate
from kemo_ros.policy.lerobot.model import loading
from kemo_ros.policy.lerobot.vla import FARTHEST, Vla
from kemo_ros.policy.prefix import prefix_of
from kemo_ros.runtime.bundle import SAMPLES, WEIGHTS, Bundle
from kemo_ros.runtime.cuda_graph import Graphed, Tensors, compile_layers
from kemo_ros.runtime.encoder import Encoder, Images
from kemo_ros.runtime.lerobot import torch_device, unpadded
from kemo_ros.runtime.policy import Observation, Plan, Policy
from kemo_ros.runtime.torch_encoder import compile_encoder, same_actions

_MEMORY = "memory."


class VlaRuntime(Policy):
    def __init__(self, bundle: Bundle, engine: str = "auto") -> None:
        self.manifest, self._device = bundle.manifest, torch_device(engine)
        self.engine_name = f"torch-{self._device.type}"
        self.model = model = _load(bundle).to(self._device)
        self._sampler = model.sampler()
        self._sample: Callable[[Tensors], Tensors] = self._sample_eagerly
        self._method, self._prompt_multiple = bundle.manifest.memory.method(), 1
        self._fuse = model.reader.fuse
        if self._device.type == "cuda" and self._sampler.prompt_lengths:
            self._sampler.compile(torch.compile)
            self._fuse = torch.compile(self._fuse)
            self._sample, self._prompt_multiple = Graphed(self._sample), self._sampler.prompt_lengths[0]
        self._prepared: tuple[Recall | None, Tensors] = (None, {})
        self._lock = threading.Lock()  # over the sampler's buffers and the state in LeRobot's processors
        self._compiled: Encoder | None = None
        # On a GPU, the policy's own encoder is part of the one CUDA graph, and its tokens never leave.
        automatic = engine == "auto" and (self._device.type == "cuda" or bundle.plain or model.lends_tower)
        if not (automatic or engine == self.engine_name):
            if model.lends_tower:
                cause = f"this model's memory runs inside SigLIP; use auto or {self.engine_name}"
                raise KemoError(f"engine {engine} cannot start: {cause}")
            self._compiled = self._compile(bundle, engine)
            running = self._compiled.engine
            self.engine_name += f", SigLIP on {running.name} in {running.precision}"
        elif self._device.type == "cuda":
            _store_reduced(model.vision, model.dtype)
            compile_layers(model.vision)

    @torch.no_grad()
    def tokens(self, images: Images) -> np.ndarray:
        with self._lock:
            return self._tokens(self._seen(images))[0].cpu().numpy()

    def write(self, arrays: Arrays) -> dict[str, np.ndarray]:
        with self._lock, self._reduced(True):
            return self.model.reader.write_arrays(arrays)

    @torch.no_grad()
    def plan(self, observation: Observation, recall: Recall, rng: np.random.Generator) -> Plan:
        with self._lock:
            outputs = self._sample(self._inputs(observation, recall, rng))
            positions = self.model.positions(outputs["actions"][..., : len(observation.joints)])
            told = {name: it[0].float().cpu().numpy() for name, it in outputs.items() if name != "actions"}
            return Plan.of(positions[0].double().numpy(), told, recall, self._method)

    @torch.no_grad()
    def warm(self) -> None:
        """Also records every CUDA graph that a later call may need."""
        super().warm()
        if not isinstance(self._sample, Graphed):
            return
        blank, recall, rows = self.blank(), self.writer(np.asarray).recall, self.manifest.chunk_rows
        leftover = np.zeros((rows, len(blank.joints)))
        for observation in (blank, replace(blank, leftover=leftover, delay_steps=rows)):
            inputs = self._inputs(observation, recall, np.random.default_rng(0))
            for length in self._sampler.prompt_lengths:
                self._sample(inputs | {name: inputs[name].new_ones(1, length) for name in ("ids", "mask")})

    def _inputs(
        self, observation: Observation, recall: Recall, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        model, manifest, rows = self.model, self.manifest, self.manifest.chunk_rows
        target, weights = np.tile(observation.joints, (rows, 1)), np.zeros(rows, np.float32)
        if observation.leftover is not None:
            target, weights = prefix_of(observation.leftover, observation.delay_steps, rows)
        # The preprocessor anchors the leftover at the present joints, just as it did actions in training.
        joints, positions = (
            torch.tensor(it[None], dtype=torch.float32) for it in (observation.joints, target)
        )
        batch = model.preprocess(
            joints, [self._method.prompt(observation.instruction, recall.arrays)], positions
        )
        noise = rng.standard_normal((1, rows, model.config.max_action_dim), np.float32)
        inputs = {
            "noise": torch.from_numpy(noise),
            "target": model.widen(batch[ACTION]).clamp(-FARTHEST, FARTHEST),
            **model.prompt(batch, self._prompt_multiple),
        }
        committed = torch.from_numpy(weights[None] >= 1)
        if 0 < manifest.delay_rows >= committed.sum():
            inputs["held"] = committed
        elif weights.any():
            inputs["pull"] = model.widen(torch.from_numpy(weights)[None, :, None].expand(positions.shape))
        inputs = {name: tensor.to(self._device) for name, tensor in inputs.items()}
        return inputs | {**self._seen(observation.images), **self._memory(recall)}

    def _sample_eagerly(self, inputs: Tensors) -> Tensors:
        memory = {name.removeprefix(_MEMORY): it for name, it in inputs.items() if name.startswith(_MEMORY)}
        tokens, held = self._tokens(inputs), inputs.get("held")
        with self._reduced(True):
            context, adapt = self.model.consult(tokens, memory, inputs)
            tokens, explained = self._fuse(tokens, memory)
        velocity, summary = self._sampler(tokens, inputs, held, adapt and self._reduced(True)(adapt))
        steps = self._sampler.steps
        actions = integrate(velocity, inputs["noise"], steps, inputs["target"], held, inputs.get("pull"))
        with self._reduced(True):
            return {"actions": actions, **explained, **self.model.reader.report(summary, context)}

    def _memory(self, recall: Recall) -> Tensors:
        """Keys and values are projected when the bank changes, not for each chunk."""
        if self._prepared[0] is not recall:
            with self._reduced(True):
                prepared = self.model.reader.prepare(batch_of_one(recall.arrays, self._device))
            self._prepared = recall, {_MEMORY + name: tensor for name, tensor in prepared.items()}
        return self._prepared[1]

    def _squares(self, images: Images) -> Tensor:
        views = zip(images, self.manifest.image_shapes, strict=True)
        return self.model.squares(
            [torch.tensor(unpadded(*view)[None], device=self._device) for view in views]
        )

    def _seen(self, images: Images) -> Tensors:
        squares = self._squares(images)
        if not self._compiled:
            return {"squares": squares}
        return {"tokens": torch.from_numpy(self._compiled.tokens(_bytes(squares))[None]).to(self._device)}

    def _tokens(self, seen: Tensors) -> Tensor:
        with self._reduced(self._device.type == "cuda"):  # as LeRobot does
            return seen["tokens"] if "tokens" in seen else self.model.encode(seen["squares"])

    @torch.no_grad()
    def _compile(self, bundle: Bundle, engine: str) -> Encoder:
        """Reduced precision must keep the actions on the frames that training put in the bundle."""
        model, manifest, samples = self.model, self.manifest, None
        if SAMPLES in manifest.sha256:
            samples = np.array([_bytes(self._squares(frame)) for frame in np.load(bundle.folder / SAMPLES)])
        joints = bundle.checkpoint.statistics(STATE).get("mean", self.blank().joints)
        instruction = next(iter(manifest.provenance.get("instructions", ())), "")
        usual = replace(self.blank(), joints=joints, instruction=instruction)
        inputs = self._inputs(usual, self.writer(np.asarray).recall, np.random.default_rng(0))

        def actions(tokens: np.ndarray) -> np.ndarray:
            outputs = self._sample_eagerly(
                inputs | {"tokens": torch.tensor(tokens[None], device=self._device)}
            )
            return outputs["actions"][0, :, : len(joints)].cpu().numpy()

        identity, effect = (
            f"{manifest.policy}-{_digest(model.vision)}",
            same_actions(actions, bundle.fingerprint),
        )
        cameras, threads = len(manifest.cameras), torch.get_num_threads()
        return compile_encoder(
            lambda: model.vision, identity, model.image_px, cameras, engine, samples, effect, threads
        )

    def _reduced(self, wanted: bool) -> torch.autocast:
        enabled = wanted and self.model.dtype == torch.bfloat16
        return torch.autocast(self._device.type, torch.bfloat16, enabled, cache_enabled=False)


def _bytes(squares: Tensor) -> np.ndarray:
    return squares[0].float().round().byte().cpu().numpy()


def _digest(module: nn.Module) -> str:
    """Fine-tunes that left the encoder frozen then share its compiled engines."""
    sums = [(float(weight.double().sum()), float(weight.double().norm())) for weight in module.parameters()]
    return hashlib.sha256(np.array(sums, np.float32).tobytes()).hexdigest()[:16]


def _load(bundle: Bundle) -> Vla:
    manifest = bundle.manifest
    model = bundle.family.model()(bundle.checkpoint)
    model.load_processors()
    if not bundle.plain:
        model.remember(manifest.memory, len(manifest.cameras))
        with loading(bundle.folder / WEIGHTS):
            model.reader.load_state_dict(load_file(bundle.folder / WEIGHTS))
    _store_reduced(model.reader, model.dtype)
    return model.requires_grad_(False).eval()


def _store_reduced(module: nn.Module, dtype: torch.dtype) -> None:
    """Once, where autocast would at every call."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            layer.to(dtype)


POLICY = VlaRuntime
