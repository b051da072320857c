"""The settings of `auto`, and what it takes from the demonstrations."""

import math
from collections.abc import Callable, Sequence
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from kemo_ros.events.detector import Frame
from kemo_ros.memory.auto.mishaps import with_mishaps
from kemo_ros.memory.auto.poses import Poses
from kemo_ros.memory.auto.writer import Journal
from kemo_ros.memory.method import Arrival, Demonstration, Method, Writer

_MIN_SLOTS, _MAX_SLOTS = 24, 256
_ROOM = 1.5  # times a long demonstration's keyframes
_FLAWED_HISTORIES = 6
_CLEAN_HISTORIES = 3
_FIRST_STAGE_RATE = 3e-3


class Auto(Method):
    takes_joints: ClassVar[bool] = True
    rehearses_on_tokens: ClassVar[bool] = True

    slots: int | None = Field(default=None, ge=3, le=_MAX_SLOTS)  # None: as the demonstrations need
    grid: PositiveInt = Field(default=2, le=16)  # an entry keeps grid x grid tokens per camera
    mishap_chance: float = Field(default=0.08, ge=0, le=0.5)
    foresight: int = Field(default=3, ge=0, le=16)  # coming keyframes, whose poses the reader must foretell
    first_stage_share: float = Field(default=0.5, ge=0, le=10)  # its steps, over the policy's
    keyframe_weight: PositiveFloat = 3.0
    poses: Poses = Field(default_factory=lambda: Poses(centre=(), scales=()))  # set by training

    def fitted(
        self,
        joint_names: Sequence[str],
        joints: Sequence[np.ndarray],
        keyframe_steps: Sequence[Sequence[int]],
    ) -> Self:
        # Nearly the longest: one demonstration may be full of fumbles.
        entries = 1 + np.quantile([len(steps) for steps in keyframe_steps], 0.98)
        slots = self.slots or min(max(math.ceil(_ROOM * entries), _MIN_SLOTS), _MAX_SLOTS)
        return self.model_copy(
            update={"slots": slots, "poses": Poses.fit(joint_names, joints, keyframe_steps)}
        )

    def wants_step(self, step: int, rate_hz: float) -> bool:
        return step == 0

    def writer(self, encode: Callable[[Frame], np.ndarray], cameras: int, width: int) -> Writer[Frame]:
        return Journal(encode, self.slots or _MIN_SLOTS, self.grid, cameras, width, self.poses)

    def targets(self, demonstration: Demonstration) -> dict[str, np.ndarray]:
        """Only a few samples' actions depend on what is remembered, but most samples' coming poses do."""
        if not (self.foresight and self.poses.centre):
            return {}
        frames = np.arange(len(demonstration.joints))
        steps = demonstration.worked_steps
        coming = np.searchsorted(steps, frames, "right")[:, None] + np.arange(self.foresight)
        poses = self.poses.scaled(demonstration.joints[[*steps, frames[-1]]]).astype(np.float16)
        return {"coming": poses[coming.clip(max=len(steps))]}

    def first_stage(self, steps: int) -> tuple[int, float]:
        foretells = bool(self.foresight and self.poses.centre)
        return foretells * math.ceil(self.first_stage_share * steps), _FIRST_STAGE_RATE

    def loss_weights(self, frames: int, keyframe_steps: Sequence[int], rate_hz: float) -> np.ndarray:
        """A short task has few frames, but no less to remember."""
        return super().loss_weights(frames, keyframe_steps, rate_hz) / math.sqrt(frames)

    def histories(
        self, keyframes: Sequence[Arrival], spare: np.ndarray, rate_hz: float, rng: np.random.Generator
    ) -> list[Sequence[Arrival]]:
        if not self.mishap_chance:
            return [keyframes]
        flawed = (
            with_mishaps(keyframes, spare, rate_hz, self.mishap_chance, rng) for _ in range(_FLAWED_HISTORIES)
        )
        return [*[keyframes] * _CLEAN_HISTORIES, *flawed]


METHOD = Auto
