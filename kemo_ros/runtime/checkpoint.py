"""A manifest for a plain LeRobot checkpoint, which says little about its robot.

What it does say is checked. Joints that it does not name are taken in the robot file's order.
"""

from typing import Any

import numpy as np

from kemo_ros.errors import FileError
from kemo_ros.events.settings import to_steps
from kemo_ros.events.uncalibrated import settings_for
from kemo_ros.policy.family import family_of_checkpoint
from kemo_ros.policy.lerobot.checkpoint import ACTION, CONFIG, POSTPROCESSOR, PREPROCESSOR, STATE, Checkpoint
from kemo_ros.robot import Robot

_SHORTEST_REPLAN_S = 0.2
_SLACK = 0.25  # of a joint's range: limits are often set tighter than the demonstrations were


def manifest_fields(checkpoint: Checkpoint, robot: Robot) -> dict[str, Any]:
    config = checkpoint.config
    _check_usable(checkpoint)
    joints, shapes = _joints(checkpoint, robot), _image_shapes(checkpoint, robot)
    _check_ranges(checkpoint, robot, joints)
    rows, rate_hz = config["chunk_size"], checkpoint.dataset_info.get("fps", robot.step_rate_hz)
    wanted_steps = max(config.get("n_action_steps") or rows, to_steps(_SHORTEST_REPLAN_S, robot.step_rate_hz))
    said = {"joint order": _names(checkpoint), "rate": "fps" in checkpoint.dataset_info}
    return {
        "policy": family_of_checkpoint(config).name,
        "robot": robot.name,
        "joints": joints,
        "units": None,
        "cameras": tuple(checkpoint.cameras),
        "rate_hz": rate_hz,
        "image_px": max(map(max, shapes)),
        "image_shapes": shapes,
        "token_width": 1,
        "chunk_rows": rows,
        "replan_steps": min(wanted_steps, rows // 2),
        "delay_rows": config.get("rtc_training_max_delay", 0),
        "normalisation": None,
        "detector": settings_for(robot.model_copy(update={"joints": _by_name(robot, joints)})),
        "visual_filter": "none",
        "memory": {"name": "none"},
        "sha256": {
            checkpoint.weights[0].name: checkpoint.fingerprint
        },  # of a sample: there is nothing to check
        "provenance": {
            "type": checkpoint.kind,
            "assumed": [what for what, known in said.items() if not known],
        },
    }


def _misfit(checkpoint: Checkpoint, robot: Robot, cause: str) -> FileError:
    return FileError(checkpoint.folder / CONFIG, f"does not fit the robot '{robot.name}': {cause}")


def _by_name(robot: Robot, names: tuple[str, ...]) -> tuple[Any, ...]:
    return tuple(robot.joints[robot.joint_names.index(name)] for name in names)


def _check_usable(checkpoint: Checkpoint) -> None:
    folder, config = checkpoint.folder, checkpoint.config
    inputs = checkpoint.shapes.keys() - {STATE, ACTION, *checkpoint.image_keys}
    if not all((folder / name).is_file() for name in (PREPROCESSOR, POSTPROCESSOR)):
        how = "python -m lerobot.processor.migrate_policy_normalization"
        raise FileError(folder, f"has no {PREPROCESSOR} or no {POSTPROCESSOR}; an old one needs `{how}`")
    if not (checkpoint.statistics(STATE) and checkpoint.statistics(ACTION)):
        cause = "is a base model, with no statistics of joints and actions; give it to kemo train --base"
        raise FileError(folder, cause)
    if config.get("n_obs_steps", 1) != 1 or not isinstance(config.get("chunk_size"), int):
        raise FileError(
            folder / CONFIG, f"is a {checkpoint.kind} that does not plan a chunk from one observation"
        )
    if inputs or not checkpoint.cameras:
        takes = ", ".join(sorted(inputs)) or "no camera"
        raise FileError(folder / CONFIG, f"takes {takes}; a policy here takes joints and cameras")


def _names(checkpoint: Checkpoint) -> tuple[str, ...]:
    feature = checkpoint.dataset_info.get("features", {}).get(ACTION, {})
    names = checkpoint.config.get("action_feature_names") or feature.get("names")
    if isinstance(names, dict) and len(names) == 1:  # such as under `motors`
        (names,) = names.values()
    return tuple(map(str, names)) if isinstance(names, list) else ()


def _joints(checkpoint: Checkpoint, robot: Robot) -> tuple[str, ...]:
    for key in (STATE, ACTION):
        count = max(np.size(values) for values in checkpoint.statistics(key).values())
        if count != len(robot.joints):
            raise _misfit(checkpoint, robot, f"its {key} has {count} values for {len(robot.joints)} joints")
    names = _names(checkpoint)
    if len(set(names)) != len(robot.joints):
        return robot.joint_names
    # LeRobot's robots call a joint's position `name.pos`.
    joints = tuple(name if name in robot.joint_names else name.removesuffix(".pos") for name in names)
    if strangers := [name for name in joints if name not in robot.joint_names]:
        raise _misfit(checkpoint, robot, f"only the model has joint '{strangers[0]}'")
    return joints


def _image_shapes(checkpoint: Checkpoint, robot: Robot) -> list[tuple[int, int]]:
    cameras, shapes = {camera.name: camera for camera in robot.cameras}, []
    for name, key in checkpoint.cameras.items():
        if name not in cameras:
            raise _misfit(checkpoint, robot, f"it needs a camera named '{name}'")
        height, width = cameras[name].height_px, cameras[name].width_px
        # A renamed camera's shape is that of the base model's slot, and says nothing about the dataset.
        if key not in checkpoint.renamed:
            *_, trained_height, trained_width = checkpoint.shapes[key]
            if abs(trained_width * height / (trained_height * width) - 1) > 0.01:
                cause = f"camera '{name}' was {trained_width}x{trained_height}, and is now {width}x{height}"
                raise _misfit(checkpoint, robot, cause)
            height, width = trained_height, trained_width
        shapes.append((height, width))
    return shapes


def _check_ranges(checkpoint: Checkpoint, robot: Robot, names: tuple[str, ...]) -> None:
    """Degrees taken for radians, or joints in another order, would throw the arms at their limits."""
    statistics = checkpoint.statistics(STATE)
    for kind in sorted(statistics.keys() & {"mean", "q01", "q99"}):
        for joint, value in zip(_by_name(robot, names), statistics[kind].flat, strict=False):
            slack = _SLACK * (joint.upper - joint.lower)
            if not joint.lower - slack <= value <= joint.upper + slack:
                cause = (
                    f"it was trained with {joint.name} at {value:.3g}, outside {joint.lower:g} to "
                    f"{joint.upper:g} {joint.unit}; its units or its joints' order must differ"
                )
                raise _misfit(checkpoint, robot, cause)
