"""What the detector reads from a dataset."""

import numpy as np

from kemo_ros.data.dataset import Dataset, Episode
from kemo_ros.robot import is_gripper


def signal_names(dataset: Dataset) -> tuple[str, ...]:
    return (*dataset.joint_names, *(dataset.action_names[column] for column in _action_only(dataset)))


def detector_signals(dataset: Dataset, episode: Episode) -> np.ndarray:
    """(frames, signals): the observed joints, then any gripper that only the action holds."""
    joints, columns = dataset.joints(episode), _action_only(dataset)
    return np.hstack([joints, dataset.actions(episode)[:, columns]]) if columns else joints


def _action_only(dataset: Dataset) -> list[int]:
    if any(map(is_gripper, dataset.joint_names)):
        return []
    return [column for column, name in enumerate(dataset.action_names) if is_gripper(name)]
