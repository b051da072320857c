"""Between joint values and what a policy sees and says. Training and rollout share it."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import PositiveFloat

from kemo_ros.robot import is_gripper
from kemo_ros.settings import Settings

# Dividing by a nearly constant joint's spread would turn its noise into a signal.
_MIN_SHARE_OF_WIDEST = 0.02


class Normalisation(Settings):
    """Arm actions are offsets from the observed joints; gripper actions are absolute."""

    relative: tuple[bool, ...]
    joint_mean: tuple[float, ...]
    joint_std: tuple[PositiveFloat, ...]
    action_mean: tuple[float, ...]
    action_std: tuple[PositiveFloat, ...]

    @classmethod
    def fit(cls, joint_names: Sequence[str], joints: np.ndarray, chunks: np.ndarray) -> Self:
        """From observed joints (n, joints) and the chunks that followed (n, rows, joints)."""
        relative = np.array([not is_gripper(name) for name in joint_names])
        offsets = (chunks - (joints * relative)[:, None]).reshape(-1, len(relative))
        return cls(
            relative=relative.tolist(),
            joint_mean=joints.mean(0, np.float64).tolist(),
            joint_std=_floored_std(joints, relative),
            action_mean=offsets.mean(0, np.float64).tolist(),
            action_std=_floored_std(offsets, relative),
        )

    def joints(self, joints: np.ndarray) -> np.ndarray:
        return ((joints - self.joint_mean) / self.joint_std).astype(np.float32)

    def actions(self, chunk: np.ndarray, joints: np.ndarray) -> np.ndarray:
        return ((chunk - self._origin(joints)) / self.action_std).astype(np.float32)

    def positions(self, actions: np.ndarray, joints: np.ndarray) -> np.ndarray:
        """The inverse of `actions`."""
        return actions * np.array(self.action_std) + self._origin(joints)

    def _origin(self, joints: np.ndarray) -> np.ndarray:
        return (joints * self.relative + self.action_mean)[..., None, :]


def _floored_std(values: np.ndarray, arm_joints: np.ndarray) -> tuple[float, ...]:
    std = values.std(0, np.float64)
    # Grippers have units of their own, so the floor comes from the arm alone and applies to it alone.
    floor = _MIN_SHARE_OF_WIDEST * std[arm_joints].max(initial=0.0) * arm_joints
    return tuple(np.maximum(std, np.maximum(floor, 1e-3)).tolist())
