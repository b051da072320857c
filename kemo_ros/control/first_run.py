"""A model's first rollout on a real rig is slow. A marker beside the robot file ends that."""

from pathlib import Path

from kemo_ros.files import staged

FIRST_RUN_SPEED = 0.25
# A run counts once the policy has had the arms this long, with no emergency stop.
PROVING_S = 5.0


def marker_path(robot_file: Path, model_fingerprint: str) -> Path:
    return robot_file.with_suffix(".calibration") / "tried_models" / model_fingerprint


def mark_tried(marker: Path) -> None:
    with staged(marker) as draft:
        draft.touch()
