"""What goes wrong with keyframes on a robot, done to a demonstration's on purpose."""

from collections.abc import Sequence

import numpy as np

from kemo_ros.memory.method import Arrival

_LATE_S = 1.5
_RETRY_S = 1.5  # a retry's frames come from this long after the event, the nearest first
_MEAN_RETRY_KEYFRAMES = 3


def with_mishaps(
    keyframes: Sequence[Arrival], spare: np.ndarray, rate_hz: float, chance: float, rng: np.random.Generator
) -> list[Arrival]:
    """Each keyframe may be missed, late or retried, and a stray added, each with that `chance`.

    Extra keyframes are taken from the `spare` steps. None arrives before its step, or out of order.
    """
    known = {
        int(step): int(step) for step in spare[rng.random(len(spare)) * len(spare) < chance * len(keyframes)]
    }
    for step, known_step in keyframes:
        missed, late, retried = rng.random(3) < chance
        if retried:
            after = spare[(spare > step) & (spare <= step + _RETRY_S * rate_hz)]
            known |= {int(extra): int(extra) for extra in after[: rng.geometric(1 / _MEAN_RETRY_KEYFRAMES)]}
        if not missed:
            known[step] = known_step + int(late * rng.uniform(0, _LATE_S * rate_hz))
    steps = sorted(known)
    in_order = np.maximum.accumulate([known[step] for step in steps]).tolist()
    return list(map(Arrival, steps, in_order))
