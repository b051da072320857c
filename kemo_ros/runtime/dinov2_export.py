"""Turns the model hub's DINOv2 into a graph with the same inputs and outputs as a bundle's encoder."""

from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from transformers import Dinov2Model

from kemo_ros.errors import KemoError
from kemo_ros.runtime.onnx_export import trace

# ImageNet's, as in the model's own preprocessing.
_MEAN = (0.485, 0.456, 0.406)
_STD = (0.229, 0.224, 0.225)


class _Graph(nn.Module):
    def __init__(self, model: Dinov2Model, image_px: int) -> None:
        super().__init__()
        # The position table is for 518 px. Resized here, it is not resized on every run.
        table = model.embeddings
        blank = torch.zeros(1, (image_px // model.config.patch_size) ** 2 + 1, model.config.hidden_size)
        table.position_embeddings = nn.Parameter(table.interpolate_pos_encoding(blank, image_px, image_px))
        self.model = model

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        pixels = (images.to(torch.float32) / 255 - torch.tensor(_MEAN)) / torch.tensor(_STD)
        states = self.model(pixel_values=pixels.permute(0, 3, 1, 2)).last_hidden_state
        return states[:, 1:], states[:, 0]


def export_dinov2(name: str, image_px: int, out: Path) -> None:
    try:
        model = Dinov2Model.from_pretrained(name, use_safetensors=True)
    except OSError as error:
        raise KemoError("it is not in the Hugging Face cache, and the model hub cannot be reached") from error
    images = {"images": torch.zeros(2, image_px, image_px, 3, dtype=torch.uint8)}
    onnx.save(trace(_Graph(model, image_px), images, ["tokens", "embedding"], any_batch=True), out)
