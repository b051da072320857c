"""A compiled vision encoder."""

from collections.abc import Sequence

import numpy as np

from kemo_ros.runtime.engine import Engine

Images = Sequence[np.ndarray] | np.ndarray  # per camera: (image_px, image_px, 3) uint8 RGB


class Encoder:
    """All cameras go through as one batch."""

    def __init__(self, engine: Engine, image_px: int) -> None:
        self.engine, self.image_px = engine, image_px

    def tokens(self, images: Images) -> np.ndarray:
        """(cameras, tokens, width)."""
        return self.engine.run({"images": np.asarray(images)})["tokens"]

    def embedding(self, images: Images) -> np.ndarray:
        """(cameras, width): one vector per image, for de-duplication."""
        return self.engine.run({"images": np.asarray(images)})["embedding"]

    def warm(self, cameras: int) -> np.ndarray:
        """Pay for the slow first run now. Returns the tokens of black images."""
        return self.tokens(np.zeros((cameras, self.image_px, self.image_px, 3), np.uint8))
