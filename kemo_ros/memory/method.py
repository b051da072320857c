"""What a memory method supplies. Each is a folder here, with `method.py` and, for torch, `reader.py`."""

import importlib
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from kemo_ros.errors import unknown
from kemo_ros.events.detector import Frame
from kemo_ros.settings import Settings

# The array of this name is (cameras, slots, tokens, width), and its slots depend on nothing but the frames
# in `Recall.keyframe_ids`, the last repeated. Training relies on that to store each frame once.
BANK = "bank"


class Arrival(NamedTuple):
    """A keyframe, and the step from which the writer has it."""

    step: int
    known_step: int


@dataclass(frozen=True)
class Recall:
    """What a writer hands to its reader. The arrays never change shape, nor change in place."""

    keyframe_ids: tuple[int, ...]  # the steps whose frames it holds, oldest first
    arrays: dict[str, np.ndarray]  # float32


class Writer(Generic[Frame]):
    """One episode's memory. This base keeps nothing.

    Keyframes and steps each come in rising order, but may come late, and again after a restart.
    """

    recall = Recall((), {})

    def add(self, keyframe_id: int, frame: Frame, joints: np.ndarray) -> None:
        """Take an event that the detector accepted, and update `recall`. Its id is its step."""

    def observe(self, step: int, frame: Frame, joints: np.ndarray) -> None:
        """Take a step that `Method.wants_step` asked for, and update `recall`."""


class Method(Settings):
    """A method's settings, and the parts of it that need no torch."""

    # Whether it wants steps after the first. A caller that cannot supply them must refuse the method.
    takes_steps: ClassVar[bool] = False
    takes_joints: ClassVar[bool] = False  # whether it reads the joints that come with a frame

    keyframe_weight: PositiveFloat = 1.0  # in the loss, of samples near one of the detector's keyframes
    keyframe_reach_s: NonNegativeFloat = 0.1

    @abstractmethod
    def writer(self, encode: Callable[[Frame], np.ndarray], cameras: int, width: int) -> Writer[Frame]:
        """`encode` turns a frame into (cameras, tokens, width), each camera's tokens a square grid."""

    def wants_step(self, step: int, rate_hz: float) -> bool:
        """Whether the writer must observe this step. It has no state, so it can run far from the writer."""
        return False

    def prompt(self, instruction: str, arrays: Mapping[str, np.ndarray]) -> str:
        """The text that the policy reads, given the writer's arrays."""
        return instruction

    def fitted(
        self,
        joint_names: Sequence[str],
        joints: Sequence[np.ndarray],
        keyframe_steps: Sequence[Sequence[int]],
    ) -> Self:
        """With the settings that it takes from the demonstrations. Disturbances' keyframes are left out."""
        return self

    def histories(
        self, keyframes: Sequence[Arrival], spare: np.ndarray, rate_hz: float, rng: np.random.Generator
    ) -> list[Sequence[Arrival]]:
        """Versions of an episode's keyframes to train on, as many for each. They may add `spare` steps."""
        return [keyframes]

    def loss_weights(self, frames: int, keyframe_steps: Sequence[int], rate_hz: float) -> np.ndarray:
        """How much each frame of an episode counts in training."""
        weights = np.ones(frames, np.float32)
        reach = round(self.keyframe_reach_s * rate_hz)
        for step in keyframe_steps:
            weights[max(step - reach, 0) : step + reach + 1] = self.keyframe_weight
        return weights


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

    def reader(self, width: int, cameras: int) -> Any:
        """The torch module that `memory.reader.Reader` describes."""
        return self._module("reader").READER(self.method(), width, cameras)

    def spelled_out(self) -> "MemoryChoice":
        """With every default written down, so that a stored model outlives changes to them."""
        return MemoryChoice(name=self.name, settings=self.method().model_dump())

    def _module(self, part: str) -> Any:
        return importlib.import_module(f"{__package__}.{self.name}.{part}")
