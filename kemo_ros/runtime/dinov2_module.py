"""The model hub's DINOv2, with the same inputs and outputs as a bundle's encoder."""

import torch
from torch import Tensor, nn
from transformers import Dinov2Model, logging

from kemo_ros.errors import KemoError

# ImageNet's, as in the model's own preprocessing.
_MEAN = (0.485, 0.456, 0.406)
_STD = (0.229, 0.224, 0.225)


class Dinov2(nn.Module):
    def __init__(self, name: str, image_px: int) -> None:
        super().__init__()
        logging.disable_progress_bar()
        try:
            model = Dinov2Model.from_pretrained(name, use_safetensors=True)
        except OSError as error:
            cause = "it is not in the Hugging Face cache, and the model hub cannot be reached"
            raise KemoError(cause) from error
        # The position table is for 518 px. Resized here, it is not resized on every run.
        table = model.embeddings
        blank = torch.zeros(1, (image_px // model.config.patch_size) ** 2 + 1, model.config.hidden_size)
        table.position_embeddings = nn.Parameter(table.interpolate_pos_encoding(blank, image_px, image_px))
        self.model = model
        self.mean, self.std = nn.Buffer(torch.tensor(_MEAN)), nn.Buffer(torch.tensor(_STD))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        pixels = (images.to(torch.float32) / 255 - self.mean) / self.std
        states = self.model(pixel_values=pixels.permute(0, 3, 1, 2)).last_hidden_state
        return states[:, 1:], states[:, 0]
