"""What an engine is given, and what it must supply."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from kemo_ros.errors import FileError
from kemo_ros.files import digest

if TYPE_CHECKING:
    from torch import nn

Arrays = dict[str, np.ndarray]
Inputs = Mapping[str, np.ndarray | Sequence[np.ndarray]]

FP32 = "fp32"
# An encoder's input and outputs.
IMAGES, TOKENS, EMBEDDING = "images", "tokens", "embedding"


@dataclass(frozen=True)
class Effect:
    """What is made of an encoder's outputs, which reduced precision must leave within `tolerance`."""

    name: str
    of: Callable[[Sequence[Arrays]], np.ndarray]  # takes the outputs of several frames
    tolerance: float
    identity: str = ""  # changes whenever `of` does


@dataclass(frozen=True)
class Model:
    name: str
    identity: str  # changes whenever its weights or its graph do
    graph: Callable[[], Path]  # ONNX, in FP32
    batch: int = 1  # the length of its inputs' free axis, if they have one
    # The rest is for encoders.
    module: Callable[[], "nn.Module"] | None = None
    image_px: int = 0
    samples: np.ndarray | None = None  # real frames: (frames, batch, image_px, image_px, 3) uint8
    effect: Effect | None = None

    @classmethod
    def of_graph(cls, graph: Path, batch: int) -> Self:
        # A bundle's graphs hold no weights, so two trainings can give the same graph.
        try:
            files = [path.read_bytes() for path in (graph, *sorted(graph.parent.glob("*.safetensors")))]
        except OSError as error:
            raise FileError(error.filename, f"cannot be read: {error.strerror}") from error
        identity = digest([hashlib.sha256(content).digest() for content in files])
        return cls(graph.stem, identity, lambda: graph, batch)

    @property
    def calibration(self) -> np.ndarray:
        """The frames that an engine may be fitted to."""
        assert self.samples is not None
        return np.delete(self.samples, np.s_[::3], axis=0)

    @property
    def held_out(self) -> np.ndarray:
        """The frames that it is then judged on."""
        assert self.samples is not None
        return self.samples[::3]


class Runner(ABC):
    """A started engine. It reads and writes the same arrays at every call."""

    inputs: Arrays
    outputs: Arrays

    @abstractmethod
    def execute(self) -> None:
        """Return once `outputs` answer `inputs`."""

    def run(self, inputs: Inputs) -> Arrays:
        for name, buffer in self.inputs.items():
            value = inputs[name]
            if not isinstance(value, np.ndarray):
                np.stack(value, out=buffer)
            elif value.shape == buffer.shape:
                np.copyto(buffer, value)
            else:  # which copyto might broadcast
                raise ValueError(f"'{name}' has the shape {value.shape}; the engine takes {buffer.shape}")
        self.execute()
        return self.outputs


class Backend(ABC):
    """One library on one kind of device."""

    version: str

    def precisions(self) -> tuple[str, ...]:
        """Those worth trying on this computer, fastest first."""
        return (FP32,)

    def promising(self) -> tuple[str, ...]:
        """Those of its precisions that `auto` tries."""
        return self.precisions()

    def build(self, model: Model, precision: str, out: Path) -> None:  # noqa: B027 (some have no slow part)
        """Do the slow part, leaving in the folder `out` what `start` needs."""

    @abstractmethod
    def start(self, model: Model, precision: str, built: Path, threads: int) -> Runner:
        """`threads` is 0 for all the cores."""
