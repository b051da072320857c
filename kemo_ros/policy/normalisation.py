"""Between joint values and what a policy sees and says. Training and rollout share it."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import PositiveFloat

from kemo_ros.robot import is_gripper
from kemo_ros.settings import Settings

# Dividing by a nearly constant joint's spread would turn its noise into a signal.
_MIN_SHARE_OF_WIDEST = 0.02
_MIN_SHARE_OF_OPENING = 0.01
_MIN_STD = 1e-3
# No normalised value lies farther out: not a joint that moves once in a dataset, nor one left somewhere new.
_MAX_STDS = 20.0


class Normalisation(Settings):
    """Arm actions are offsets from the observed joints; gripper actions are absolute."""

    relative: tuple[bool, ...]
    held: tuple[bool, ...] = ()  # never told to move, so a reading beyond one scale is a push from outside
    joint_mean: tuple[float, ...]
    joint_std: tuple[PositiveFloat, ...]
    action_mean: tuple[float, ...]
    action_std: tuple[PositiveFloat, ...]

    @classmethod
    def fit(cls, joint_names: Sequence[str], joints: np.ndarray, chunks: np.ndarray) -> Self:
        """From observed joints (n, joints) and the chunks that followed (n, rows, joints)."""
        relative = _arm_joints(joint_names)
        offsets = (chunks - (joints * relative)[:, None]).reshape(-1, len(relative))
        commanded = np.ptp(chunks.reshape(offsets.shape), axis=0) / 2
        return cls(
            relative=relative.tolist(),
            held=(np.maximum(commanded, joints.std(0)) < _floor(joints, relative)).tolist(),
            joint_mean=joints.mean(0, np.float64).tolist(),
            joint_std=_floored_std(joints, relative),
            action_mean=offsets.mean(0, np.float64).tolist(),
            action_std=_floored_std(offsets, relative),
        )

    def joints(self, joints: np.ndarray) -> np.ndarray:
        reach = np.where(self.held or False, 1.0, _MAX_STDS)
        return ((joints - self.joint_mean) / self.joint_std).clip(-reach, reach).astype(np.float32)

    def actions(self, chunk: np.ndarray, joints: np.ndarray) -> np.ndarray:
        return ((chunk - self._origin(joints)) / self.action_std).astype(np.float32)

    def positions(self, actions: np.ndarray, joints: np.ndarray) -> np.ndarray:
        """The inverse of `actions`."""
        return actions * np.array(self.action_std) + self._origin(joints)

    def table(self, joint_names: Sequence[str]) -> str:
        """For people, in the dataset's units."""
        width = max(map(len, (*joint_names, "joint")))
        heads = ("state mean", "state scale", "action mean", "action scale")
        lines = [f"{'joint':{width}}{''.join(f'{head:>14}' for head in heads)}  action"]
        columns = (self.joint_mean, self.joint_std, self.action_mean, self.action_std)
        for name, relative, *values in zip(joint_names, self.relative, *columns, strict=True):
            numbers = "".join(f"{value:14.4f}" for value in values)
            lines.append(f"{name:{width}}{numbers}  {'offset' if relative else 'absolute'}")
        return "\n".join(lines) + "\n"

    def _origin(self, joints: np.ndarray) -> np.ndarray:
        return (joints * self.relative + self.action_mean)[..., None, :]


def nearly_constant(joint_names: Sequence[str], joints: np.ndarray) -> list[str]:
    """The joints whose own spread in `joints` (n, joints) is too small to divide by."""
    still = joints.std(0, np.float64) < _floor(joints, _arm_joints(joint_names))
    return [name for name, is_still in zip(joint_names, still, strict=True) if is_still]


def _arm_joints(joint_names: Sequence[str]) -> np.ndarray:
    return np.array([not is_gripper(name) for name in joint_names])


def _floor(values: np.ndarray, arm_joints: np.ndarray) -> np.ndarray:
    # Grippers have units of their own, and there may be no other to compare one with.
    arm = _MIN_SHARE_OF_WIDEST * values.std(0, np.float64)[arm_joints].max(initial=0.0)
    gripper = _MIN_SHARE_OF_OPENING * np.abs(values[:, ~arm_joints]).max(initial=0.0)
    return np.maximum(np.where(arm_joints, arm, gripper), _MIN_STD)


def _floored_std(values: np.ndarray, arm_joints: np.ndarray) -> tuple[float, ...]:
    farthest = np.abs(values - values.mean(0, np.float64)).max(0)
    floor = np.maximum(_floor(values, arm_joints), farthest / _MAX_STDS)
    return tuple(np.maximum(values.std(0, np.float64), floor).tolist())
