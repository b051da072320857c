"""A bank that, once full, gives up what it has seen before."""

from collections.abc import Callable

import numpy as np

from kemo_ros.events.detector import Frame
from kemo_ros.memory.auto.poses import Poses, distances
from kemo_ros.memory.bank import Bank

_REPEAT = 0.25  # of a joint's range, and of the bank's widest difference in looks


class Journal(Bank[Frame]):
    """Keeps the opening frame and each event of the work, adding `poses` (slots, joints) and `counts`.

    The oldest and the newest third of the slots are never given up. Of those between, the one most like
    an earlier entry goes, and if it repeats that entry, it is counted there.
    """

    def __init__(
        self,
        encode: Callable[[Frame], np.ndarray],
        slots: int,
        grid: int,
        cameras: int,
        width: int,
        poses: Poses,
    ) -> None:
        self._model, self._landmarks = poses, np.array(poses.landmarks)
        self._poses: list[np.ndarray] = []
        self._counts: list[int] = []
        super().__init__(encode, slots, grid, cameras, width)

    def observe(self, step: int, frame: Frame, joints: np.ndarray) -> None:
        if self._is_new(step):
            self._enter(step, frame, self._pose(joints))

    def add(self, keyframe_id: int, frame: Frame, joints: np.ndarray) -> None:
        if self._is_new(keyframe_id) and self._is_familiar(pose := self._pose(joints)):
            self._enter(keyframe_id, frame, pose)

    def _pose(self, joints: np.ndarray) -> np.ndarray:
        return self._model.scaled(joints) if self._model.centre else np.zeros(0)

    def _is_familiar(self, pose: np.ndarray) -> bool:
        """A policy that never saw an event near this pose could only be misled by one."""
        landmarks = self._landmarks
        return not len(landmarks) or np.linalg.norm(landmarks - pose, axis=1).min() <= self._model.reach

    def _enter(self, step: int, frame: Frame, pose: np.ndarray) -> None:
        self._kept[step] = self._pooled(frame)
        self._poses.append(pose)
        self._counts.append(1)
        if len(self._kept) > self._slots:
            self._make_room()
        self._publish()

    def _make_room(self) -> None:
        poses, looks = np.array(self._poses), np.array([pooled.ravel() for pooled in self._kept.values()])
        looks = looks - looks.mean(0)  # or float32 would lose small differences
        unlike = distances(looks, looks)
        gaps = np.maximum(distances(poses, poses), unlike / max(unlike.max(), 1e-12))
        gaps[np.triu_indices(len(gaps))] = np.inf
        safe = self._slots // 3
        slot = safe + int(gaps[safe:-safe].min(1).argmin())
        if gaps[slot].min() < _REPEAT:
            self._counts[gaps[slot].argmin()] += self._counts[slot]
        del self._kept[list(self._kept)[slot]], self._poses[slot], self._counts[slot]

    def _arrays(self) -> dict[str, np.ndarray]:
        poses = np.zeros((self._slots, len(self._model.centre)), np.float32)
        counts = np.zeros(self._slots, np.float32)
        if filled := len(self._kept):
            poses[:filled], counts[:filled] = self._poses, self._counts
        return super()._arrays() | {"poses": poses, "counts": counts}
