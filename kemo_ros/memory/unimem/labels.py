"""What kind of event each of the detector's keyframes is."""

import numpy as np

from kemo_ros.events.anatomy import named_gripper
from kemo_ros.events.auto import REACHED
from kemo_ros.events.detector import Event
from kemo_ros.events.settings import to_steps
from kemo_ros.memory.method import Demonstration

_BY_REASON = {REACHED: "reached", "the scene changed": "scene changed"}
_STROKE_S = 0.5  # to either side of an event
_MIN_STROKE = 0.3  # of the widest gripper's travel
_MIN_TRAVEL = 0.1  # of its readings; less is noise


def signature(event: Event[int], demonstration: Demonstration) -> str:
    """A gripper's stroke, if the detector named one or the joints show one; or else the detector's reason."""
    if event.reason.endswith((" rose", " fell")):
        return event.reason
    grippers = [at for at, name in enumerate(demonstration.joint_names) if named_gripper(name)]
    if grippers:
        values, reach = demonstration.joints[:, grippers], to_steps(_STROKE_S, demonstration.rate_hz)
        moved = values[min(event.step + reach, len(values) - 1)] - values[max(event.step - reach, 0)]
        most, travel = np.abs(moved).argmax(), np.ptp(values, axis=0).max()
        if travel > _MIN_TRAVEL * np.abs(values).max() and abs(moved[most]) > _MIN_STROKE * travel:
            return f"{demonstration.joint_names[grippers[most]]} {'rose' if moved[most] > 0 else 'fell'}"
    return _BY_REASON.get(event.reason, "paused")
