"""Detector settings, in seconds so that they carry over between rates."""

from pydantic import Field, NonNegativeFloat

from kemo_ros.settings import Settings


class DetectorSettings(Settings):
    """The defaults are the paper's for Cover Blocks: 30, 20 and 8 steps at 30 Hz."""

    window_s: float = Field(default=30 / 30, gt=0, le=60)  # motion is averaged over this
    peak_s: float = Field(default=20 / 30, gt=0, le=10)  # a peak is the highest this far either side
    refractory_s: NonNegativeFloat = 8 / 30
    min_visual_change: float = Field(default=0.05, ge=0, le=2)  # cosine distance
    start_motion_rad: NonNegativeFloat = 0.05  # the opening standstill lasts until the arms move this far


DETECTORS = {"paper": DetectorSettings()}


def to_steps(duration_s: float, rate_hz: float) -> int:
    return max(1, round(duration_s * rate_hz))
