"""Changes in the scene while the robot stands still. Its own pose is then the same in both pictures."""

from typing import Generic

import numpy as np

from kemo_ros.events.detector import Frame
from kemo_ros.events.pictures import Picture, Sight
from kemo_ros.events.settings import to_steps
from kemo_ros.events.strokes import Moment

_LOOK_EVERY_S = 0.2  # also the wait before the first look, since cameras lag the joints
_SETTLED_SHARE = 0.2  # of a change, still moving


class SceneWatch(Generic[Frame, Moment]):
    """Marks a change once it settles, or at its height if it passes without settling."""

    def __init__(self, sight: Sight[Frame], still_within: np.ndarray, rate_hz: float) -> None:
        self._sight, self._still_within = sight, still_within
        self._look_steps = to_steps(_LOOK_EVERY_S, rate_hz)
        self._pose = np.full(len(still_within), np.inf)
        self._still_steps = 0
        self._settled: Picture[Frame] | None = None
        # Looks that differ from the settled picture, as (changed pixels, picture, moment).
        self._last: tuple[int, Picture[Frame], Moment] | None = None
        self._largest: tuple[int, Picture[Frame], Moment] | None = None
        self._lasting = False

    def push(self, pose: np.ndarray, frame: Frame, moment: Moment) -> tuple[Moment, float] | None:
        """The moment of a change that this step confirms, and its size to the encoder."""
        if (np.abs(pose - self._pose) > self._still_within).any():
            self._pose, self._still_steps = pose, 0
            # One differing look may be the robot itself, setting off.
            return self._conclude(self._largest if self._lasting else None, None)
        self._still_steps += 1
        if self._still_steps % self._look_steps:
            return None
        picture = Picture(self._sight, frame)
        if self._settled is None:
            self._settled = picture
            return None
        pixels = np.count_nonzero(picture.changed_pixels(self._settled))
        if not pixels:
            return self._conclude(self._largest, self._settled)
        if self._last and np.count_nonzero(picture.changed_pixels(self._last[1])) <= _SETTLED_SHARE * pixels:
            return self._conclude(self._last, picture)
        self._lasting, self._last = self._last is not None, (int(pixels), picture, moment)
        if self._largest is None or pixels > self._largest[0]:
            self._largest = self._last
        return None

    def _conclude(
        self, look: tuple[int, Picture[Frame], Moment] | None, settled: Picture[Frame] | None
    ) -> tuple[Moment, float] | None:
        before, self._settled = self._settled, settled
        self._last, self._largest, self._lasting = None, None, False
        return (look[2], look[1].patch_change(before)) if look and before else None
