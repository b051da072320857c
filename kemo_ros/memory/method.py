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
from kemo_ros.events.detector import Event, Frame
from kemo_ros.settings import Settings

# The array of this name is (cameras, slots, tokens, width), and its slots depend on nothing but the frames
# in `Recall.keyframe_ids`, the last repeated. Training relies on that to store each frame once.
BANK = "bank"
# In the batches of a `cumulative` method: which of the batch's tapes is a sample's, and how many rows it saw.
TAPE, SEEN = "tape", "seen"
_AROUND_S, _WORK_SHARE = 0.5, 0.4

Arrays = Mapping[str, np.ndarray]
Write = Callable[[Arrays], dict[str, np.ndarray]]  # `Reader.write`, for one episode and without torch


class Arrival(NamedTuple):
    """A keyframe, and the step from which the writer has it."""

    step: int
    known_step: int


class Heard(NamedTuple):
    """The same, of an event that the policy itself reports."""

    step: int
    known_step: int
    kind: int


@dataclass(frozen=True)
class Demonstration:
    """A recorded episode, without its images."""

    rate_hz: float
    joint_names: Sequence[str]
    joints: np.ndarray
    events: Sequence[Event[int]]  # the detector's keyframes
    imitated: np.ndarray  # per frame; false where the arms were disturbed, or showed an example
    spare: np.ndarray  # the steps that are encoded in any case

    @property
    def worked_steps(self) -> list[int]:
        """Those of the work's own events. One during a brief shove counts, but none of an interruption's."""
        reach = round(_AROUND_S * self.rate_hz)
        steps = (event.step for event in self.events)
        return [at for at in steps if self.imitated[max(at - reach, 0) : at + reach + 1].mean() > _WORK_SHARE]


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

    def executed(self, action: np.ndarray) -> None:
        """Take the command of the step before the one that is observed next. Step 0 has none."""

    def hear(self, step: int, frame: Frame, kind: int) -> None:
        """Take an event from the method's `Listener`, and update `recall`."""

    def with_weights(self, write: Write) -> "Writer[Frame]":
        """What a rollout uses: this writer, followed by the trained part. Training uses it plain."""
        return self

    def unwritten(self) -> dict[str, np.ndarray]:
        """Arrays such as `write` is given. None, if the method has no trained part."""
        return {}


class Listener(Generic[Frame]):
    """Turns one episode's plans into events. It runs beside the policy's caller. This base finds none."""

    def push(self, step: int, frame: Frame, events: np.ndarray) -> list[tuple[Frame, int]]:
        """Given what the plan for this frame reported: the frames and kinds that are now due in memory."""
        return []


class Method(Settings):
    """A method's settings, and the parts of it that need no torch."""

    # Whether it wants steps after the first. A caller that cannot supply them must refuse the method.
    takes_steps: ClassVar[bool] = False
    takes_joints: ClassVar[bool] = False  # whether it reads the joints that come with a frame
    takes_keyframes: ClassVar[bool] = True  # whether the detector's are passed on to it
    takes_actions: ClassVar[bool] = False
    # Whether every step counts for good. Training then gives `Reader.recollect` tapes: each array with a row
    # for every state of an episode's writer, the future included, beside TAPE and SEEN.
    cumulative: ClassVar[bool] = False
    # Whether its first stage needs each sample's own tokens. A policy that does not store those skips it.
    rehearses_on_tokens: ClassVar[bool] = False

    keyframe_weight: PositiveFloat = 1.0  # in the loss, of samples near one of the detector's keyframes
    keyframe_reach_s: NonNegativeFloat = 0.1

    @abstractmethod
    def writer(self, encode: Callable[[Frame], np.ndarray], cameras: int, width: int) -> Writer[Frame]:
        """`encode` turns a frame into (cameras, tokens, width), each camera's tokens a square grid."""

    def wants_step(self, step: int, rate_hz: float) -> bool:
        """Whether the writer must observe this step. It has no state, so it can run far from the writer."""
        return False

    def listener(self, rate_hz: float) -> Listener:
        return Listener()

    def kinds(self) -> tuple[str, ...]:
        """A phrase for each kind of event that the policy reports."""
        return ()

    def recited(self, arrays: Arrays) -> tuple[str, ...]:
        """The phrases in the writer's arrays, oldest first."""
        return ()

    def prompt(self, instruction: str, arrays: Arrays) -> str:
        """The text for a policy with a language model, given the writer's arrays."""
        return instruction

    def takes_tower(self) -> bool:
        """Whether its reader runs the layers of the policy's vision transformer, if there is one."""
        return False

    def in_tower(self, side: int) -> Self:
        """With the settings for a transformer of `side` x `side` patches."""
        return self

    def first_stage(self, steps: int) -> tuple[int, float]:
        """The steps and learning rate of `Reader.rehearsal`, ahead of this many with the policy."""
        return 0, 0.0

    def fitted(
        self,
        joint_names: Sequence[str],
        joints: Sequence[np.ndarray],
        keyframe_steps: Sequence[Sequence[int]],
    ) -> Self:
        """With the settings that it takes from the demonstrations. Disturbances' keyframes are left out."""
        return self

    def labelled(self, demonstrations: Sequence[Demonstration]) -> Self:
        """With the kinds of event that they hold."""
        return self

    def heard(self, demonstration: Demonstration, rng: np.random.Generator) -> list[Sequence[Heard]]:
        """Versions of what its listener would have found, to train on in place of `histories`."""
        return []

    def targets(self, demonstration: Demonstration) -> dict[str, np.ndarray]:
        """Arrays with a row per frame, for the reader's losses alone."""
        return {}

    def thinned(self, batch: Arrays, uniform: Callable[[], np.ndarray]) -> dict[str, np.ndarray]:
        """A training batch of the writer's arrays, after dropout. `uniform` draws a number per sample."""
        return dict(batch)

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
        return self.reader_class()(self.method(), width, cameras)

    def reader_class(self) -> Any:
        return self._module("reader").READER

    def spelled_out(self) -> "MemoryChoice":
        """With every default written down, so that a stored model outlives changes to them."""
        return MemoryChoice(name=self.name, settings=self.method().model_dump())

    def _module(self, part: str) -> Any:
        return importlib.import_module(f"{__package__}.{self.name}.{part}")
