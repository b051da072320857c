"""IMPRINT's settings. The default sizes suit the compact policy."""

import math
from collections.abc import Callable, Sequence
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from kemo_ros.events.detector import Frame
from kemo_ros.events.settings import to_steps
from kemo_ros.memory.imprint.writer import Streams
from kemo_ros.memory.method import Demonstration, Method, Writer
from kemo_ros.robot import is_gripper

KERNEL = 4  # of the causal convolution
_MIN_SHARE_OF_WIDEST = 0.1  # or a joint that only trembles would outweigh the rest
_MIN_SPREAD = 1e-3


class Imprint(Method):
    takes_steps: ClassVar[bool] = True
    takes_joints: ClassVar[bool] = True
    takes_actions: ClassVar[bool] = True
    takes_keyframes: ClassVar[bool] = False
    cumulative: ClassVar[bool] = True

    encoder: Literal["recurrent", "full"] = "recurrent"
    every_s: float = Field(default=0.2, gt=0, le=3600)
    chunk_frames: int = Field(default=4, ge=2, le=16)
    grid: PositiveInt = Field(default=2, le=16)  # a chunk has grid x grid vision tokens per camera
    tokens: PositiveInt = Field(default=16, le=1024)
    width: PositiveInt = Field(default=64, le=4096)
    heads: PositiveInt = 4
    layers: PositiveInt = Field(default=2, le=16)
    max_chunks: PositiveInt = Field(default=96, le=4096)  # full attention forgets older ones
    adapter_head_width: PositiveInt = Field(default=32, le=1024)
    first_stage_share: float = Field(default=0.5, ge=0, le=10)  # its steps, over the second stage's
    first_stage_rate: PositiveFloat = 2e-3
    centre: tuple[float, ...] = ()  # per joint; set by training
    spread: tuple[PositiveFloat, ...] = ()

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.width}")
        if len(self.centre) != len(self.spread):
            raise ValueError("centre and spread must have a value for each joint")
        return self

    def fitted(
        self,
        joint_names: Sequence[str],
        joints: Sequence[np.ndarray],
        keyframe_steps: Sequence[Sequence[int]],
    ) -> Self:
        values, arm = np.concatenate(joints), ~np.array(list(map(is_gripper, joint_names)))
        spread = values.std(0)
        widest = np.where(arm, spread[arm].max(initial=0), spread[~arm].max(initial=0))
        spread = np.maximum(spread, np.maximum(_MIN_SHARE_OF_WIDEST * widest, _MIN_SPREAD))
        return self.model_copy(
            update={"centre": tuple(values.mean(0).tolist()), "spread": tuple(spread.tolist())}
        )

    def wants_step(self, step: int, rate_hz: float) -> bool:
        return step % to_steps(self.every_s, rate_hz) == 0

    def writer(self, encode: Callable[[Frame], np.ndarray], cameras: int, width: int) -> Writer[Frame]:
        return Streams(encode, self, cameras, width)

    def first_stage(self, steps: int) -> tuple[int, float]:
        return math.ceil(self.first_stage_share * steps), self.first_stage_rate

    def targets(self, demonstration: Demonstration) -> dict[str, np.ndarray]:
        """An example, or a disturbance, is no part of the work."""
        done = demonstration.imitated.cumsum()
        return {"elapsed": (done / max(done[-1], 1)).astype(np.float32)}

    def chunk_tokens(self, cameras: int) -> int:
        return 2 * self.chunk_frames + cameras * self.grid**2

    def state_shapes(self, cameras: int) -> dict[str, tuple[int, ...]]:
        """What the encoder carries from one chunk to the next. It starts at zero."""
        if self.encoder == "full":
            chunks = (self.max_chunks, self.chunk_tokens(cameras), self.width)
            return {"chunks": chunks, "chunk_mask": chunks[:1]}
        side = self.width // self.heads
        return {
            "matrices": (self.layers, self.heads, side, side),
            "tails": (self.layers, KERNEL - 1, self.width),
        }


METHOD = Imprint
