"""What a memory method supplies. Each is a folder here, with `method.py` and, for torch, `reader.py`."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic

import numpy as np
from pydantic import Field

from kemo_ros.errors import unknown
from kemo_ros.events.detector import Frame
from kemo_ros.settings import Settings


@dataclass(frozen=True)
class Recall:
    """What a writer hands to its reader. The arrays never change shape, nor change in place."""

    keyframe_ids: tuple[int, ...]  # oldest first
    arrays: dict[str, np.ndarray]  # float32


class Writer(ABC, Generic[Frame]):
    """One episode's memory."""

    recall: Recall

    @abstractmethod
    def add(self, keyframe_id: int, frame: Frame) -> None:
        """Take a keyframe and update `recall`."""


class Method(Settings):
    """A method's settings, and the parts of it that need no torch."""

    @abstractmethod
    def writer(self, encode: Callable[[Frame], np.ndarray], cameras: int, width: int) -> Writer[Frame]:
        """`encode` turns a frame into (cameras, tokens, width), each camera's tokens a square grid."""

    def loss_weights(self, frames: int, keyframe_steps: Sequence[int], rate_hz: float) -> np.ndarray:
        """How much each frame of an episode counts in training."""
        return np.ones(frames, np.float32)


def method_names() -> list[str]:
    return sorted(path.parent.name for path in Path(__file__).parent.glob("*/method.py"))


class MemoryChoice(Settings):
    """A method as files name it."""

    name: str
    settings: dict[str, Any] = Field(default_factory=dict)

    def model_post_init(self, _context: Any) -> None:
        if self.name not in method_names():
            raise ValueError(unknown("memory", self.name, method_names()))
        self.method()

    def method(self) -> Method:
        return self._module("method").METHOD.model_validate(self.settings)

    def reader(self, width: int) -> Any:
        """The torch module that `memory.reader.Reader` describes."""
        return self._module("reader").READER(self.method(), width)

    def spelled_out(self) -> "MemoryChoice":
        """With every default written down, so that a stored model outlives changes to them."""
        return MemoryChoice(name=self.name, settings=self.method().model_dump())

    def _module(self, part: str) -> Any:
        return importlib.import_module(f"{__package__}.{self.name}.{part}")
