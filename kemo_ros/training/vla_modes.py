"""Which of a VLA's weights train. Its memory always does."""

import re

import torch
from torch import Tensor

from kemo_ros.policy.lerobot.vla import Vla
from kemo_ros.training.config import FineTuning


def prepare(model: Vla, tuning: FineTuning) -> None:
    model.policy.requires_grad_(tuning.mode == "full")
    if tuning.mode == "lora":
        from peft import LoraConfig, inject_adapter_in_model

        rank = tuning.lora_rank
        inject_adapter_in_model(
            LoraConfig(r=rank, lora_alpha=rank, target_modules=model.LORA_TARGETS), model.policy
        )
        for name, module in model.policy.named_modules():
            if re.fullmatch(model.HEADS, name):
                module.requires_grad_()
    model.vision.requires_grad_(tuning.train_encoder)
    if model.lends_tower:  # keyframes are stored as its patches
        model.vision.tower.get_submodule("embeddings").requires_grad_(False)
    if tuning.gradient_checkpointing:
        model.checkpoint_activations()
    model.train()
    model.vision.train(tuning.train_encoder)


@torch.no_grad()
def merged_weights(model: Vla) -> dict[str, Tensor]:
    """The policy's, with any adapters folded in, so that a rollout pays nothing for them."""
    for module in model.policy.modules():
        if hasattr(module, "lora_A"):
            module.merge()
    return {name.replace(".base_layer", ""): tensor for name, tensor in model.policy.state_dict().items()}
