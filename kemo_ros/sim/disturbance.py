"""What can be done to an episode to test a memory. `interference` does it."""

from dataclasses import dataclass

import numpy as np

_DISTURBED_SHARE = 0.3


@dataclass(frozen=True)
class Disturbance:
    pause_s: float = 0.0  # the arms freeze for this long, again and again
    failed_grasp: bool = False  # one prop slips out of the fingers
    unrelated_s: float = 0.0  # the arms do something else for this long, between seeing and needing a fact
    no_example: bool = False  # a task that begins with a demonstration goes without


UNDISTURBED = Disturbance()
DISTURBANCES = {
    "none": UNDISTURBED,
    "pauses": Disturbance(pause_s=10.0),
    "failed-grasp": Disturbance(failed_grasp=True),
    "unrelated-motion": Disturbance(unrelated_s=300.0),
    "no-example": Disturbance(no_example=True),
}


def training_disturbance(stream: int, seed: int) -> Disturbance:
    """Mostly none, and far shorter than an evaluation's. Half are failed grasps, which teach a retry."""
    rng = np.random.default_rng([stream, seed, 4])
    if rng.random() >= _DISTURBED_SHARE:
        return UNDISTURBED
    slip = Disturbance(failed_grasp=True)
    pause, unrelated = Disturbance(pause_s=rng.uniform(1, 3)), Disturbance(unrelated_s=rng.uniform(5, 20))
    return (slip, slip, pause, unrelated)[rng.integers(4)]
