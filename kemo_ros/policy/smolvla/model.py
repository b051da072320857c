"""LeRobot's SmolVLA, taking its image tokens from outside, and a time for each row of the chunk."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lerobot.policies.common.vla_utils import resize_with_pad
from torch import Tensor
from torch.distributed._composable.checkpoint_activation import checkpoint as recompute_in_backward

from kemo_ros.errors import FileError
from kemo_ros.policy.lerobot.checkpoint import CONFIG, Checkpoint
from kemo_ros.policy.lerobot.flow import Velocity, step_times
from kemo_ros.policy.lerobot.vla import (
    FARTHEST,
    Adapt,
    Sampler,
    Stream,
    Vision,
    Vla,
    attention_of,
    with_images,
)

_BACKBONE = "backbone"  # the backbone's config and processor, saved so that loading needs no network


class SmolVla(Vla):
    HEADS = r"model\.(state_proj|action_in_proj|action_out_proj|action_time_mlp_in|action_time_mlp_out)"
    LORA_TARGETS = r".*\.(text_model|lm_expert)\..*\.(q|k|v|o|gate|up|down)_proj"

    def __init__(self, checkpoint: Checkpoint, **changes: Any) -> None:
        if (checkpoint.folder / _BACKBONE).is_dir():
            changes = {"vlm_model_name": str(checkpoint.folder / _BACKBONE)} | changes
        super().__init__(checkpoint, freeze_vision_encoder=False, train_expert_only=False, **changes)
        sides = set(self.config.resize_imgs_with_padding or ())
        if len(sides) != 1:
            raise FileError(checkpoint.folder / CONFIG, "resize_imgs_with_padding must be a square")
        (self.image_px,), self.width = sides, self._joint.config.text_config.hidden_size

    @property
    def _joint(self) -> Any:
        return self.model.vlm_with_expert

    @property
    def vision(self) -> Vision:
        return Vision(self._joint.vlm.model.vision_model, self._joint.vlm.model.connector)

    @property
    def dtype(self) -> torch.dtype:
        return self._joint.vlm.model.text_model.layers[0].self_attn.q_proj.weight.dtype

    def converted(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        # LeRobot's precision here is that of the backbone it downloads. The checkpoint has the same.
        for name, parameter in self.policy.named_parameters():
            if name in weights:
                dtype = torch.float32 if self.config.dtype == torch.float32 else weights[name].dtype
                parameter.data = torch.empty_like(parameter, dtype=dtype)
        return weights

    def pad(self, images: Tensor) -> Tensor:
        return resize_with_pad(images, self.image_px, self.image_px, pad_value=0)

    def prompt(self, batch: Mapping[str, Any], multiple: int = 1) -> dict[str, Tensor]:
        return super().prompt(batch, multiple) | {
            "state": self.policy.prepare_state(batch).clamp(-FARTHEST, FARTHEST)
        }

    def prefix(self, tokens: Tensor, prompt: Mapping[str, Tensor]) -> Stream:
        rest = self.model.embed_prefix([], [], prompt["ids"], prompt["mask"], prompt["state"])
        tokens = tokens.to(self.dtype)
        return with_images(tokens * tokens.new_tensor(self.width**0.5), Stream(*rest))

    def suffix(self, noisy: Tensor, time: Tensor) -> Stream:
        """LeRobot takes one time a chunk, so each row goes through as a chunk of its own."""
        times = time.view(len(noisy), -1).expand(noisy.shape[:2])
        rows = self.model.embed_suffix(noisy.flatten(0, 1)[:, None], times.flatten())[0]
        every = torch.ones_like(times, dtype=torch.bool)
        return Stream(rows.view(*times.shape, -1), every, every)

    def velocity(
        self, prefix: Stream, noisy: Tensor, time: Tensor, adapt: Adapt | None
    ) -> tuple[Tensor, None]:
        suffix = self.suffix(noisy, time)
        mask, positions = attention_of(prefix, suffix)
        (_, features), _ = self._joint(mask, positions, None, [prefix.embeddings, suffix.embeddings])
        return self.model.action_out_proj(features.float()), None

    def sampler(self) -> Sampler:
        return _CachedSampler(self)

    def checkpoint_activations(self) -> None:
        # LeRobot's loop never calls a layer as a whole. The feed-forward half holds most of the memory.
        for layer in (*self._joint.vlm.model.text_model.layers, *self._joint.lm_expert.layers):
            recompute_in_backward(layer.mlp)
        self._joint.vlm.model.vision_model.gradient_checkpointing_enable({"use_reentrant": False})

    def save(self, folder: Path, weights: Mapping[str, Tensor]) -> None:
        self.config.vlm_model_name = self.checkpoint.config["vlm_model_name"]
        super().save(folder, weights)
        for part in (self._joint.config, self._joint.processor):
            part.save_pretrained(folder / _BACKBONE)


class _CachedSampler(Sampler):
    def __init__(self, vla: SmolVla) -> None:
        self._vla, self.steps = vla, vla.config.num_steps

    def __call__(
        self, tokens: Tensor, prompt: Mapping[str, Tensor], held: Tensor | None, adapt: Adapt | None
    ) -> tuple[Velocity, None]:
        vla, joint = self._vla, self._vla.model.vlm_with_expert
        prefix = vla.prefix(tokens, prompt)
        length = prefix.present.shape[1]
        _, cache = joint(*attention_of(prefix), None, [prefix.embeddings, None], use_cache=True)
        filled = [(layer.keys, layer.values) for layer in cache.layers]

        def velocity(noisy: Tensor, step: int) -> Tensor:
            time = noisy.new_full(noisy.shape[:2], step_times(self.steps)[step])
            suffix = vla.suffix(noisy, time if held is None else time * ~held)
            mask, positions = (part[:, length:] for part in attention_of(prefix, suffix))
            for layer, pair in zip(cache.layers, filled, strict=True):
                layer.keys, layer.values = pair  # the last step appended its own
            (_, features), _ = joint(mask, positions, cache, [None, suffix.embeddings], use_cache=True)
            return vla.model.action_out_proj(features.float())

        return velocity, None


MODEL = SmolVla
