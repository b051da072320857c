"""A vision transformer small enough to export in a test, and pictures for it."""

import cv2
import numpy as np
import torch
from torch import nn

from kemo_ros.runtime.torch_encoder import compile_encoder

IMAGE_PX, CAMERAS = 32, 2


class TinyVit(nn.Module):
    """`gain` scales what the first layer adds to the residual stream. Above 1e5, that overflows FP16."""

    def __init__(self, gain=1.0, causal=False):
        super().__init__()
        torch.manual_seed(0)
        self.patches, self.causal = nn.Conv2d(3, 64, 8, 8), causal
        self.norms = nn.ModuleList(nn.LayerNorm(64) for _ in range(3))
        self.query, self.key, self.value, self.mix = (nn.Linear(64, 64) for _ in range(4))
        self.up, self.down = nn.Linear(64, 128), nn.Linear(128, 64)
        with torch.no_grad():
            for parameter in self.norms.parameters():
                parameter.add_(torch.randn(64) / 10)
            self.mix.weight *= gain
            # As in real ones, a few channels dwarf the rest, and the weights after them make up for it.
            self.norms[1].weight[:4] *= 100
            self.up.weight[:, :4] /= 100

    def forward(self, images):
        x = self.patches((images.float() / 127.5 - 1).permute(0, 3, 1, 2)).flatten(2).transpose(1, 2)
        normed = self.norms[0](x)
        heads = [f(normed).unflatten(-1, (4, 16)).transpose(1, 2) for f in (self.query, self.key, self.value)]
        seen = nn.functional.scaled_dot_product_attention(*heads, is_causal=self.causal)
        x = x + self.mix(seen.transpose(1, 2).flatten(2))
        return self.norms[2](x + self.down(nn.functional.gelu(self.up(self.norms[1](x)))))


def pictures(seed=0, frames=9):
    """(frames, CAMERAS, IMAGE_PX, IMAGE_PX, 3), smooth."""
    coarse = np.random.default_rng(seed).integers(0, 256, (frames * CAMERAS, 4, 4, 3), np.uint8)
    smooth = [cv2.resize(image, (IMAGE_PX, IMAGE_PX)) for image in coarse]
    return np.reshape(smooth, (frames, CAMERAS, IMAGE_PX, IMAGE_PX, 3))


def compiled(engine, samples=None, effect=None, **shape):
    return compile_encoder(
        lambda: TinyVit(**shape), f"tiny-{shape}", IMAGE_PX, CAMERAS, engine, samples, effect
    )


def exact(images, **shape):
    with torch.no_grad():
        return TinyVit(**shape).eval()(torch.from_numpy(images)).numpy()
