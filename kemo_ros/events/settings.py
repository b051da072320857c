"""Detector settings. Times are in seconds, so that they carry over between rates."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    model_validator,
)

from kemo_ros.errors import unknown
from kemo_ros.settings import Settings

DETECTORS = ("auto", "paper")


class DetectorSettings(Settings):
    """The published detector. The defaults are the paper's for Cover Blocks: 30, 20 and 8 steps at 30 Hz."""

    name: Literal["paper"] = "paper"
    window_s: float = Field(default=30 / 30, gt=0, le=60)  # motion is averaged over this
    peak_s: float = Field(default=20 / 30, gt=0, le=10)  # a peak is the highest this far either side
    refractory_s: NonNegativeFloat = 8 / 30
    min_visual_change: float = Field(default=0.05, ge=0, le=2)  # cosine distance
    start_motion_rad: NonNegativeFloat = 0.05  # the opening standstill lasts until the arms move this far


class Gripper(Settings):
    """A gripper or a hand, as one signal with a range of 1. Pairs are for rising, then falling."""

    joints: tuple[NonNegativeInt, ...] = Field(min_length=1)
    weights: tuple[float, ...]  # per joint
    noise: PositiveFloat  # less travel than this is none
    min_stroke: tuple[PositiveFloat, PositiveFloat]  # less is a tremor
    mid_stroke: tuple[PositiveFloat, PositiveFloat]  # where a stroke that keeps going is marked


class Arm(Settings):
    """Joints that move together. Distances are in shares of each joint's range."""

    joints: tuple[NonNegativeInt, ...] = Field(min_length=1)
    grippers: tuple[NonNegativeInt, ...]
    noise: PositiveFloat
    min_retreat: PositiveFloat  # a reach ends once the arm has come back this far


class AutoSettings(Settings):
    """What calibration learned from the demonstrations. Joints are given by position."""

    name: Literal["auto"] = "auto"
    scales: tuple[NonNegativeFloat, ...]  # per joint: 1 / its range, or 0 if it never moved
    still_within: tuple[PositiveFloat, ...]  # per joint, in shares of its range
    grippers: tuple[Gripper, ...]
    arms: tuple[Arm, ...]  # empty if the grippers explain every reach
    watch_scene: bool

    @model_validator(mode="after")
    def _check_positions(self) -> Self:
        parts: tuple[Gripper | Arm, ...] = (*self.grippers, *self.arms)
        if (
            len(self.still_within) != len(self.scales)
            or any(max(part.joints) >= len(self.scales) for part in parts)
            or any(len(gripper.weights) != len(gripper.joints) for gripper in self.grippers)
        ):
            raise ValueError(f"its lists do not all describe the same {len(self.scales)} joints")
        return self

    def gripper_matrix(self) -> np.ndarray:
        """(grippers, joints): turns joints into each gripper's signal."""
        matrix = np.zeros((len(self.grippers), len(self.scales)))
        for row, gripper in zip(matrix, self.grippers, strict=True):
            row[list(gripper.joints)] = gripper.weights
        return matrix


# Each picks its model itself, so that a mistake is reported once and not for every member of the union.
def _calibrated(value: Any) -> Any:
    auto = isinstance(value, AutoSettings) or (isinstance(value, dict) and value.get("name") == "auto")
    return (AutoSettings if auto else DetectorSettings).model_validate(value)


def _chosen(value: Any) -> Any:
    if isinstance(value, str) and value not in DETECTORS:
        raise ValueError(unknown("detector", value, DETECTORS))
    return value if isinstance(value, str) else DetectorSettings.model_validate(value)


Calibrated = Annotated[AutoSettings | DetectorSettings, BeforeValidator(_calibrated)]
# A detector's name, or the paper's detector with its settings adjusted.
DetectorChoice = Annotated[str | DetectorSettings, BeforeValidator(_chosen)]


def to_steps(duration_s: float, rate_hz: float) -> int:
    return max(1, round(duration_s * rate_hz))
