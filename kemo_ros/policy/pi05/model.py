"""LeRobot's pi0.5, taking its image tokens from outside."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lerobot.policies.common.vla_utils import resize_with_pad_torch
from lerobot.policies.pi_gemma import sdpa_attention_forward
from torch import Tensor, nn

from kemo_ros.errors import KemoError
from kemo_ros.policy.lerobot.checkpoint import Checkpoint
from kemo_ros.policy.lerobot.vla import PROMPT_MASK, Sampler, Stream, Vision, Vla, attention_of, with_images
from kemo_ros.policy.pi05.sampler import FastSampler

_TOKENIZER = "google/paligemma-3b-pt-224"


class Pi05(Vla):
    HEADS = r"model\.(action_in_proj|action_out_proj|time_mlp_in|time_mlp_out)"
    LORA_TARGETS = r".*\.(language_model|gemma_expert)\..*\.(q|k|v|o|gate|up|down)_proj"

    def __init__(self, checkpoint: Checkpoint, **changes: Any) -> None:
        if (tokenizer := checkpoint.folder / "tokenizer").is_dir():  # the hub's is gated
            changes = {"text_tokenizer_name": str(tokenizer)} | changes
        super().__init__(checkpoint, **changes)
        self.image_px = self.config.image_resolution[0]
        self.width = self._paligemma.language_model.config.hidden_size

    @property
    def _paligemma(self) -> Any:
        return self.model.paligemma_with_expert.paligemma.model

    @property
    def vision(self) -> Vision:
        return Vision(self._paligemma.vision_tower, self._paligemma.multi_modal_projector)

    @property
    def dtype(self) -> torch.dtype:
        return self._paligemma.language_model.layers[0].self_attn.q_proj.weight.dtype

    def converted(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        return self.policy._convert_openpi_state_dict(weights)

    def pad(self, images: Tensor) -> Tensor:
        return resize_with_pad_torch(images, self.image_px, self.image_px)

    def prompt(self, batch: Mapping[str, Any], multiple: int = 1) -> dict[str, Tensor]:
        if batch[PROMPT_MASK].all(1).any():  # the state comes last, and would be cut off unnoticed
            most = self.config.tokenizer_max_length
            raise KemoError(f"the instruction is too long: with the joints, pi0.5 takes under {most} tokens")
        return super().prompt(batch, multiple)

    def prefix(self, tokens: Tensor, prompt: Mapping[str, Tensor]) -> Stream:
        text = self.model.paligemma_with_expert.embed_language_tokens(prompt["ids"])
        return with_images(tokens, Stream(text, prompt["mask"], torch.zeros_like(prompt["mask"])))

    def velocity(self, prefix: Stream, noisy: Tensor, time: Tensor) -> Tensor:
        *suffix, condition = self.model.embed_suffix(noisy, time)
        mask, positions = attention_of(prefix, Stream(*suffix))
        (_, features), _ = self.model.paligemma_with_expert(
            attention_mask=torch.where(mask[:, None], 0.0, -1e30),
            position_ids=positions,
            inputs_embeds=[prefix.embeddings.to(self.dtype), suffix[0].to(self.dtype)],
            adarms_cond=[None, condition],
            attention_fn=_attend,
        )
        return self.model.action_out_proj(features.float())

    def sampler(self) -> Sampler:
        return FastSampler(self)

    def checkpoint_activations(self) -> None:
        # LeRobot's own switch also checkpoints all the layers as one, which computes each three times.
        self.model.paligemma_with_expert.gradient_checkpointing = True
        self._paligemma.vision_tower.gradient_checkpointing_enable({"use_reentrant": False})

    def save(self, folder: Path, weights: Mapping[str, Tensor]) -> None:
        self.config.text_tokenizer_name = self.checkpoint.config.get("text_tokenizer_name", _TOKENIZER)
        super().save(folder, weights)


def _attend(
    layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float, _part: str
) -> Tensor:
    """Fused attention, which does not keep every score for the backward pass."""
    return sdpa_attention_forward(layer, query, key, value, mask, scale)[0]


MODEL = Pi05
