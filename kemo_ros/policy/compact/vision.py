"""The compact vision encoder: a small convolutional network that yields a grid of tokens."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

IMAGE_PX = 96
GRID = 6
WIDTH = 64

Array = TypeVar("Array", Tensor, np.ndarray)


def global_embedding(tokens: Array) -> Array:
    """What de-duplication compares: the mean of each image's tokens."""
    return tokens.mean(-2)


def _conv(channels_in: int, channels_out: int, kernel: int, stride: int) -> nn.Sequential:
    conv = nn.Conv2d(
        channels_in, channels_out, kernel, stride, (kernel - 1) // 2 if kernel % 2 else 0, bias=False
    )
    return nn.Sequential(conv, nn.BatchNorm2d(channels_out), nn.ReLU(inplace=True))


class CompactEncoder(nn.Module):
    """Every camera shares it. Each token mixes its own patch with a summary of the whole image."""

    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Sequential(
            _conv(3, 32, 4, 4),
            _conv(32, 64, 3, 2),
            _conv(64, 64, 3, 1),
            _conv(64, 96, 3, 2),
            _conv(96, WIDTH, 3, 1),
        )
        self.scene = nn.Sequential(
            nn.Linear(GRID * GRID * WIDTH, 256), nn.LayerNorm(256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()
        )
        self.from_scene = nn.Linear(256, WIDTH)
        self.from_patch = nn.Linear(WIDTH, WIDTH)

    def forward(self, images: Tensor) -> Tensor:
        """(n, IMAGE_PX, IMAGE_PX, 3) uint8 RGB to (n, GRID * GRID, WIDTH)."""
        pixels = (images.to(torch.float32) / 127.5 - 1.0).permute(0, 3, 1, 2)
        patches = self.patches(pixels).permute(0, 2, 3, 1).flatten(1, 2)
        summary = self.scene(patches.flatten(1))
        with torch.autocast(images.device.type, enabled=False):  # bfloat16 would blur millimetres
            tokens: Tensor = self.from_patch(patches.float()) + self.from_scene(summary.float())[:, None]
        return tokens
