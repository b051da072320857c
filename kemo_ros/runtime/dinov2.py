"""DINOv2, the paper's visual filter. It is compiled on first use; after that it needs no torch."""

import logging

from kemo_ros.errors import KemoError, needs_extra
from kemo_ros.files import cache_dir, staged
from kemo_ros.runtime.encoder import Encoder
from kemo_ros.runtime.engine import Engine

MODEL = "facebook/dinov2-small"
IMAGE_PX = 224
_GRAPH = "dinov2-small-v1.onnx"  # renamed whenever the graph changes
_log = logging.getLogger(__name__)


def load_dinov2(engine: str = "auto") -> Encoder:
    path = cache_dir() / _GRAPH
    if not path.is_file():
        try:
            with needs_extra("train"):
                from kemo_ros.runtime.dinov2_export import export_dinov2

                _log.info("compiling %s into %s, once", MODEL, path)
                with staged(path) as draft:
                    export_dinov2(MODEL, IMAGE_PX, draft)
        except KemoError as error:
            raise KemoError(f"cannot compile {MODEL} (--no-vision does without it): {error}") from error
    return Encoder(Engine(path, engine), IMAGE_PX)
