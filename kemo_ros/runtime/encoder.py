"""A compiled vision encoder."""

from collections.abc import Sequence

import numpy as np

from kemo_ros.runtime.engine import Engine
from kemo_ros.runtime.engines.interface import EMBEDDING, IMAGES, TOKENS

Images = Sequence[np.ndarray] | np.ndarray  # per camera: (image_px, image_px, 3) uint8 RGB


class Encoder:
    """All cameras go through as one batch. Any other number of images is split or padded to that."""

    def __init__(self, engine: Engine, image_px: int) -> None:
        self.engine, self.image_px = engine, image_px

    def tokens(self, images: Images, out: np.ndarray | None = None) -> np.ndarray:
        """(cameras, tokens, width), in `out` if one is given."""
        return self._encode(TOKENS, images, out)

    def embedding(self, images: Images) -> np.ndarray:
        """(cameras, width): one vector per image, for de-duplication."""
        return self._encode(EMBEDDING, images, None)

    def warm(self, cameras: int) -> np.ndarray:
        """Pay for the slow first run now. Returns the tokens of black images."""
        return self.tokens(np.zeros((cameras, self.image_px, self.image_px, 3), np.uint8))

    def _encode(self, name: str, images: Images, out: np.ndarray | None) -> np.ndarray:
        size = self.engine.batch
        for first in range(0, len(images), size):
            batch = images[first : first + size]
            count = len(batch)
            if count < size:
                batch = [*batch, *[batch[0]] * (size - count)]
            with self.engine.running({IMAGES: batch}) as outputs:
                if out is None:
                    out = np.empty((len(images), *outputs[name].shape[1:]), outputs[name].dtype)
                out[first : first + count] = outputs[name][:count]
        assert out is not None
        return out
