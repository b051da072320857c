"""How well keyframes match true events."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from kemo_ros.events.detector import Event
from kemo_ros.sim.lockstep import play_expert
from kemo_ros.sim.task import Task

TOLERANCE_S = 0.5
_MIN_CONTACT_S = 0.2  # a shorter touch, or a shorter gap in one, is a bounce


@dataclass(frozen=True)
class Recording:
    joints: np.ndarray  # (frames, joints)
    commands: np.ndarray
    truth: np.ndarray  # the frames of the true events, rising

    def select(self, frames: np.ndarray) -> "Recording":
        """The same recording at `frames`, which never fall: repeats make a pause, gaps a lower rate."""
        truth = np.minimum(np.searchsorted(frames, self.truth), len(frames) - 1)
        return Recording(self.joints[frames], self.commands[frames], truth)


def simulate(task: Task, seed: int, stream: int, shoves: bool) -> Recording:
    """An expert's episode. The true events are an arm taking hold of a prop, and letting go of it."""
    props = [prop for kind in task.prop_kinds for prop in kind]
    steps = [
        (step.joints, step.action, [task.world.touched(prop) for prop in props])
        for step in play_expert(task, seed, stream, shoves)
    ]
    joints, commands, touched = map(np.array, zip(*steps, strict=True))
    min_steps = round(_MIN_CONTACT_S * task.world.robot.step_rate_hz)
    truth = sorted(frame for column in touched.T for frame in lasting_changes(column, min_steps))
    return Recording(joints, commands, np.array(truth, int))


def lasting_changes(states: np.ndarray, min_steps: int) -> list[int]:
    """Where a boolean series takes a new value and keeps it for `min_steps`, or to its end."""
    changes, state = [], states[0]
    for frame in np.flatnonzero(np.diff(states)) + 1:
        if (states[frame : frame + min_steps] != state).all():
            changes.append(int(frame))
            state = not state
    return changes


def match(
    truth: Sequence[int] | np.ndarray, steps: Sequence[int], tolerance_steps: float
) -> list[tuple[int, int]]:
    """The most one-to-one pairs of places in two rising lists. With equal tolerances, greed is optimal."""
    pairs, place = [], 0
    for wanted, frame in enumerate(truth):
        while place < len(steps) and steps[place] < frame - tolerance_steps:
            place += 1
        if place < len(steps) and steps[place] <= frame + tolerance_steps:
            pairs.append((wanted, place))
            place += 1
    return pairs


def timer(frames: int, count: int) -> list[Event[int]]:
    """The blind baseline: `count` keyframes, evenly spaced."""
    steps = [int((place + 0.5) * frames / count) for place in range(count)]
    return [Event(step, step, np.nan, np.nan, True, "timer", step) for step in steps]


@dataclass(frozen=True)
class Accuracy:
    events: int
    recall: float
    keyframes_per_event: float
    median_wait_s: float  # from a keyframe to its confirmation
    median_lag_s: float  # from a true event to its keyframe's confirmation; negative if that comes first

    @classmethod
    def of(
        cls, recordings: Sequence[Recording], keyframes: Sequence[Sequence[Event[int]]], rate_hz: float
    ) -> Self:
        lags = [
            found[place].confirmed_step - recording.truth[wanted]
            for recording, found in zip(recordings, keyframes, strict=True)
            for wanted, place in match(
                recording.truth, [event.step for event in found], TOLERANCE_S * rate_hz
            )
        ]
        waits = [event.confirmed_step - event.step for found in keyframes for event in found]
        events = sum(len(recording.truth) for recording in recordings)
        wait_s, lag_s = (float(np.median(steps or [np.nan])) / rate_hz for steps in (waits, lags))
        return cls(events, len(lags) / events, len(waits) / events, wait_s, lag_s)
