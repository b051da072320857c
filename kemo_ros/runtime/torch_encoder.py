"""Compiles a torch vision module. Once that is cached, it needs neither the module nor torch."""

import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kemo_ros.errors import needs_extra
from kemo_ros.runtime.encoder import Encoder
from kemo_ros.runtime.engine import Engine
from kemo_ros.runtime.engines.cache import alone, building, folder_of
from kemo_ros.runtime.engines.interface import TOKENS, Effect, Model

if TYPE_CHECKING:
    from torch import nn

MAX_ACTION_ERROR = 0.05  # normalised, in any joint and row
_GRAPH = "graph-1/model.onnx"  # renumbered whenever the export changes
_log = logging.getLogger(__name__)


def same_actions(actions: Callable[[np.ndarray], np.ndarray], policy: str) -> Effect:
    """`actions` turns one frame's tokens into a normalised chunk, always from the same noise and state."""
    return Effect(
        "actions",
        lambda frames: np.array([actions(frame[TOKENS]) for frame in frames]),
        MAX_ACTION_ERROR,
        policy,
    )


def compile_encoder(
    module: Callable[[], "nn.Module"],
    identity: str,
    image_px: int,
    cameras: int,
    engine: str = "auto",
    samples: np.ndarray | None = None,
    effect: Effect | None = None,
    threads: int = 1,
) -> Encoder:
    """`module()` takes (n, image_px, image_px, 3) uint8 RGB, and gives tokens, or tokens and an embedding.

    `identity` is a name, then a hyphen and whatever changes with the weights. Reduced precision is tried only
    on `samples`, real frames of shape (frames, cameras, image_px, image_px, 3), and must also keep `effect`.
    """

    def graph() -> Path:
        path = folder_of(model) / _GRAPH
        if not path.parent.is_dir():
            with alone(folder_of(model), "exporting"), needs_extra("train"):
                if not path.parent.is_dir():
                    from kemo_ros.runtime.onnx_export import export_encoder

                    _log.info("%s: exporting into %s, once", model.name, folder_of(model))
                    with building(path.parent) as draft:
                        export_encoder(model, draft / path.name)
        return path

    name = "".join(filter(str.isalnum, identity.partition("-")[0]))[:32]
    model = Model(name, f"{identity} at {image_px}", graph, cameras, cache(module), image_px, samples, effect)
    running = Engine(model, engine, threads)
    _log.info("%s runs on %s in %s", name, running.name, running.precision)
    return Encoder(running, image_px)
