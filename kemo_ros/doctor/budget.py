"""Whether a rig will keep its rates, given how long each stage takes."""

import math
from collections.abc import Iterator, Mapping

from kemo_ros.control.planner import Planner
from kemo_ros.doctor.stages import Timing
from kemo_ros.robot import Robot
from kemo_ros.runtime.bundle import Manifest

# Drivers and messages, which no stage times. benchmarks/teleoperation.py shows about this for four arms.
_OTHER_CORES = 0.7
_JOBS = {
    "recording": ("resize", "recording", "control"),
    "a rollout": ("resize", "events", "memory", "policy", "control"),
}


def shortfalls(
    timings: Mapping[str, Timing], robot: Robot, manifest: Manifest | None, cores: int
) -> Iterator[str]:
    """What will not keep up, each with a next step. Stages that were not timed count as free."""
    tick_ms = sum(timings[name].p99_ms for name in ("control", "wake") if name in timings)
    if tick_ms > 1000 / robot.control_rate_hz:
        yield (
            f"control cannot keep {robot.control_rate_hz} Hz, as a tick takes up to {tick_ms:.1f} ms: "
            "allow real-time priority (see `kemo doctor`), close other programs, or lower control_rate_hz"
        )
    if manifest and "policy" in timings and not _overlaps(timings["policy"].p99_ms, manifest):
        yield (
            f"a plan takes up to {timings['policy'].p99_ms:.0f} ms, so the arms would stop for each: "
            "use a GPU, on this computer or through `kemo serve`"
        )
    for job, stages in _JOBS.items():
        needed = _OTHER_CORES + sum(timings[name].cores for name in stages if name in timings)
        if needed > cores:
            yield f"{job} needs {needed:.1f} cores, and there are {cores}: lower the cameras' size or rate"


def _overlaps(inference_ms: float, manifest: Manifest) -> bool:
    delay_steps = math.ceil(inference_ms * manifest.rate_hz / 1000)
    return Planner(manifest.rate_hz, manifest.replan_steps).can_overlap(delay_steps, manifest.chunk_rows)
