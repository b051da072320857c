"""The training file."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from kemo_ros.events.settings import DetectorChoice
from kemo_ros.memory.method import MemoryChoice
from kemo_ros.resources import SHARE
from kemo_ros.runtime.bundle import DEFAULT_MEMORY
from kemo_ros.settings import Settings
from kemo_ros.training.schedule import Logs, Schedule

DEFAULT_CONFIG = SHARE / "config" / "training" / "compact.yaml"


class TrainingConfig(Settings):
    format_version: Literal[1]
    policy: Literal["compact"] = "compact"
    memory: MemoryChoice = Field(default_factory=lambda: MemoryChoice(name=DEFAULT_MEMORY))
    detector: DetectorChoice = "auto"
    chunk_s: float = Field(default=0.8, gt=0, le=10)
    replan_s: PositiveFloat = 0.3
    sample_every_s: PositiveFloat = 0.1  # neighbouring frames teach little and cost as much
    keyframe_delay_s: NonNegativeFloat = (
        0.3  # a keyframe reaches the policy up to this long after confirmation
    )
    held_out_share: float = Field(default=0.05, ge=0, le=0.5)  # of the episodes, rounded down
    logs: Logs = Field(default="tensorboard", exclude=True)  # no part of a run's identity
    schedule: Schedule = Field(default_factory=Schedule)
    # Used only when no encoder is given and one is learned from the dataset.
    encoder_schedule: Schedule = Field(default_factory=lambda: Schedule(steps=10_000, batch_size=32))

    @model_validator(mode="after")
    def _check_overlap(self) -> Self:
        if self.replan_s > self.chunk_s / 2:
            raise ValueError("replan_s may be at most half of chunk_s, or the next chunk would arrive late")
        return self

    @classmethod
    def load(cls, path: Path | None = None) -> Self:
        return cls.read(path or DEFAULT_CONFIG)
