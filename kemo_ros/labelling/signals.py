"""What the detector reads from a dataset."""

import numpy as np

from kemo_ros.data.dataset import Dataset, Episode
from kemo_ros.events.anatomy import named_gripper
from kemo_ros.robot import by_name


def signal_names(dataset: Dataset) -> tuple[str, ...]:
    return (*dataset.joint_names, *(dataset.action_names[column] for column in _action_only(dataset)))


def detector_signals(dataset: Dataset, episode: Episode) -> np.ndarray:
    """(frames, signals): the observed joints, then any gripper that only the action holds."""
    joints, columns = dataset.joints(episode), _action_only(dataset)
    return np.hstack([joints, dataset.actions(episode)[:, columns]]) if columns else joints


def signal_commands(dataset: Dataset, episode: Episode) -> np.ndarray | None:
    """The action, column for column with the signals, or None if the two cannot be paired."""
    names, actions = signal_names(dataset), dataset.action_names
    if sorted(names) == sorted(actions):
        return by_name(dataset.actions(episode), actions, names)
    unnamed = len(names) == len(actions) and not any(map(named_gripper, names))
    return dataset.actions(episode) if unnamed else None


def _action_only(dataset: Dataset) -> list[int]:
    joints, actions = dataset.joint_names, dataset.action_names
    if any(map(named_gripper, joints)):
        return []
    named = [column for column, name in enumerate(actions) if named_gripper(name)]
    one_more = len(actions) == len(joints) + 1 and actions[-1] not in joints
    return named or ([len(joints)] if one_more else [])
