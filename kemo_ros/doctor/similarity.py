"""How a camera's picture relates to earlier ones, whatever has been moved about in the scene."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

_WIDTH_PX = 320
_ENOUGH_MATCHES = 8
STILL_FRACTION = 0.015  # of the picture's width: about a degree, and 3 px of a 224 px model input


class View:
    """A picture's landmarks and light."""

    def __init__(self, image: np.ndarray) -> None:
        size = _WIDTH_PX, max(1, round(_WIDTH_PX * image.shape[0] / image.shape[1]))
        small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        red, green, blue = small.mean((0, 1)) + 1
        self.brightness, self.warmth = float(red + green + blue) / 3, float(red / blue)
        # Evening out the contrast lets landmarks be found under other light.
        grey = cv2.createCLAHE(2.0, (4, 4)).apply(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY))
        points, self.descriptors = cv2.SIFT.create(500, contrastThreshold=0.02).detectAndCompute(grey, None)
        self.points = np.array([point.pt for point in points], np.float32).reshape(-1, 2)


@dataclass(frozen=True)
class Match:
    landmarks: int  # how many agree on the shift
    shift: float  # their median movement, as a fraction of the picture's width

    @property
    def in_place(self) -> bool:
        return self.shift <= STILL_FRACTION


def _match(view: View, earlier: View) -> Match | None:
    if min(len(view.points), len(earlier.points)) < _ENOUGH_MATCHES:
        return None
    nearest = cv2.BFMatcher().knnMatch(view.descriptors, earlier.descriptors, 2)
    # Keyed by the earlier landmark: many matches to one would all "agree" on shrinking the picture to it.
    pairs = {best.trainIdx: best.queryIdx for best, rival in nearest if best.distance < 0.75 * rival.distance}
    if len(pairs) < _ENOUGH_MATCHES:
        return None
    before, now = earlier.points[list(pairs)], view.points[list(pairs.values())]
    shifts = np.linalg.norm(now - before, axis=1) / _WIDTH_PX
    _, agreeing = cv2.estimateAffinePartial2D(before, now, ransacReprojThreshold=3)
    moved, still = shifts[agreeing.ravel() > 0], shifts[shifts <= STILL_FRACTION / 3]
    # A background that has not moved outweighs a larger object that has.
    chosen = still if len(still) >= max(_ENOUGH_MATCHES, len(moved) / 2) else moved
    return Match(len(chosen), float(np.median(chosen))) if len(chosen) >= _ENOUGH_MATCHES else None


def best_match(view: View, earlier: Sequence[View]) -> Match | None:
    """The best-supported match, preferring any that shows no movement. None if nothing is recognised."""
    matches = filter(None, (_match(view, other) for other in earlier))
    return max(matches, key=lambda match: (match.in_place, match.landmarks), default=None)
