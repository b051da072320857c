"""What can be done to an episode to test a memory. `interference` does it."""

from dataclasses import dataclass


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
