"""LeRobot's pi0.5, taking its image tokens from outside."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lerobot.policies.common.vla_utils import resize_with_pad_torch
from lerobot.policies.pi_gemma import layernorm_forward, sdpa_attention_forward
from torch import Tensor, nn

from kemo_ros.errors import KemoError
from kemo_ros.memory.reader import Host, Tower
from kemo_ros.policy.lerobot.checkpoint import Checkpoint
from kemo_ros.policy.lerobot.vla import (
    PROMPT_MASK,
    Adapt,
    Sampler,
    Stream,
    Vision,
    Vla,
    attention_of,
    last_present,
    with_images,
)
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
    def _expert(self) -> Any:
        return self.model.paligemma_with_expert.gemma_expert.model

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

    def host(self, with_tower: bool) -> Host:
        siglip, expert = self._paligemma.vision_tower, self._expert
        tower = Tower(
            list(siglip.encoder.layers), (siglip.post_layernorm, self._paligemma.multi_modal_projector)
        )
        sizes = (expert.config.hidden_size, len(expert.layers), self.width, self.width)
        return Host(*sizes, reads_text=True, tower=tower if with_tower else None)

    def gist(self, prompt: Mapping[str, Tensor]) -> Tensor:
        words, mask = (
            self.model.paligemma_with_expert.embed_language_tokens(prompt["ids"]),
            prompt["mask"][..., None],
        )
        return (words.detach().float() * mask).sum(1) / mask.sum(1)

    def velocity(
        self, prefix: Stream, noisy: Tensor, time: Tensor, adapt: Adapt | None
    ) -> tuple[Tensor, Tensor | None]:
        *suffix, condition = self.model.embed_suffix(noisy, time)
        mask, positions = attention_of(prefix, Stream(*suffix))
        (states, features), _ = self.model.paligemma_with_expert(
            attention_mask=torch.where(mask[:, None], 0.0, -1e30),
            position_ids=positions,
            inputs_embeds=[prefix.embeddings.to(self.dtype), suffix[0].to(self.dtype)],
            adarms_cond=[None, condition],
            attention_fn=_attend,
            norm_backend=_AdaptedNorms(self._expert, adapt) if adapt else None,
        )
        summary = last_present(states, prefix.present) if self.reader.takes_summary else None
        return self.model.action_out_proj(features.float()), summary

    def sampler(self) -> Sampler:
        return FastSampler(self)

    def checkpoint_activations(self) -> None:
        # LeRobot's own switch also checkpoints all the layers as one, which computes each three times.
        self.model.paligemma_with_expert.gradient_checkpointing = True
        self._paligemma.vision_tower.gradient_checkpointing_enable({"use_reentrant": False})

    def save(self, folder: Path, weights: Mapping[str, Tensor]) -> None:
        self.config.text_tokenizer_name = self.checkpoint.config.get("text_tokenizer_name", _TOKENIZER)
        super().save(folder, weights)


class _AdaptedNorms:
    """LeRobot's norms, with the reader after the expert's second. Unlike a hook, checkpointing keeps it."""

    input_norm = staticmethod(layernorm_forward)

    def __init__(self, expert: Any, adapt: Adapt) -> None:
        self._adapt = adapt
        self._layers = {layer.post_attention_layernorm: at for at, layer in enumerate(expert.layers)}

    def residual_norm(
        self, norm: nn.Module, residual: Tensor, added: Tensor, gate: Tensor | None, condition: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        hidden = residual + (added if gate is None else added * gate)
        normed, gate = layernorm_forward(norm, hidden, condition)
        return hidden, self._adapt(normed, self._layers[norm]) if norm in self._layers else normed, gate


def _attend(
    layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float, _part: str
) -> Tensor:
    """Fused attention, which does not keep every score for the backward pass."""
    return sdpa_attention_forward(layer, query, key, value, mask, scale)[0]


MODEL = Pi05
