"""The training file."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator

from kemo_ros.events.settings import DetectorChoice
from kemo_ros.files import expanded
from kemo_ros.memory.method import MemoryChoice
from kemo_ros.policy.family import FamilyName, find_family
from kemo_ros.resources import SHARE
from kemo_ros.runtime.bundle import DEFAULT_MEMORY
from kemo_ros.settings import Settings
from kemo_ros.training.schedule import Logs, Schedule

PRESETS = SHARE / "config" / "training"  # one for each policy, under its name, and others


class FineTuning(Settings):
    mode: Literal["lora", "full", "memory"] = "lora"
    lora_rank: PositiveInt = Field(default=32, le=1024)
    train_encoder: bool = False  # if so, a sample's keyframes are encoded again at every step
    visual_filter: bool = True  # whether the detector may look at images, through DINOv2
    gradient_checkpointing: bool = Field(default=True, exclude=True)


class TrainingConfig(Settings):
    """Excluded fields are no part of a run's identity, unless its trainer adds them."""

    format_version: Literal[1]
    policy: FamilyName = "compact"
    base: Path | None = Field(default=None, exclude=True)  # a checkpoint's folder or hub name
    fine_tuning: FineTuning = Field(default_factory=FineTuning, exclude=True)
    cameras: tuple[str, ...] = ()  # by default all, in the dataset's order
    memory: MemoryChoice = Field(default_factory=lambda: MemoryChoice(name=DEFAULT_MEMORY))
    detector: DetectorChoice = "auto"
    compact_width: int = Field(default=320, ge=8, le=4096)  # of its hidden layers; a base brings its own
    chunk_s: float = Field(default=0.8, gt=0, le=10)
    replan_s: PositiveFloat = 0.3  # at most half a chunk
    chunking_delay_s: NonNegativeFloat = 0.0  # the longest inference that it learns to continue through
    sample_every_s: PositiveFloat = 0.1  # neighbouring frames teach little and cost as much
    keyframe_delay_s: NonNegativeFloat = 0.3  # a keyframe arrives up to this long after its confirmation
    held_out_share: float = Field(default=0.05, ge=0, le=0.5)  # of the episodes, rounded down
    logs: Logs = Field(default="tensorboard", exclude=True)
    schedule: Schedule = Field(default_factory=Schedule)
    # Used only when no encoder is given and one is learned from the dataset.
    encoder_schedule: Schedule = Field(default_factory=lambda: Schedule(steps=10_000, batch_size=32))

    @field_validator("policy")
    @classmethod
    def _check_trainable(cls, name: str) -> str:
        if not find_family(name).trainer:
            raise ValueError(f"'{name}' policies roll out here, but are trained by LeRobot")
        return name

    @field_validator("base")
    @classmethod
    def _expand_home(cls, base: Path | None) -> Path | None:
        return base and expanded(base)

    @model_validator(mode="after")
    def _check_overlap(self) -> Self:
        # Otherwise `replan_steps` keeps to half the chunk, whose length may be a base model's.
        if {"chunk_s", "replan_s"} <= self.model_fields_set and self.replan_s > self.chunk_s / 2:
            raise ValueError("replan_s may be at most half of chunk_s, or the next chunk would arrive late")
        return self

    @classmethod
    def preset(cls, name: str) -> Self:
        return cls.read(PRESETS / f"{name}.yaml")

    def changed(self, changes: dict[str, Any]) -> Self:
        """With other values for some keys. A section given as a dict keeps its other keys."""
        # Sections stay objects, which remember the keys that were left for training to calibrate.
        values = given(self)
        for key, value in changes.items():
            values[key] = given(getattr(self, key)) | value if isinstance(value, dict) else value
        return self.model_validate(values)

    def over_preset(self) -> Self:
        """What the file leaves out comes from its policy's preset: one's learning rate would ruin another."""
        merged = ("schedule", "fine_tuning")
        changes = {key: given(value) if key in merged else value for key, value in given(self).items()}
        return self.preset(self.policy).changed(changes)

    def delay_rows(self, rate_hz: float, chunk_rows: int) -> int:
        return min(round(self.chunking_delay_s * rate_hz), chunk_rows // 2)

    def replan_steps(self, rate_hz: float, chunk_rows: int) -> int:
        return max(1, min(round(self.replan_s * rate_hz), chunk_rows // 2))


def given(settings: Settings) -> dict[str, Any]:
    return {key: getattr(settings, key) for key in settings.model_fields_set}
