"""The self-calibrated detector: gripper strokes, reaches, and changes in the scene."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Generic

import numpy as np

from kemo_ros.events.detector import Event, Frame
from kemo_ros.events.pictures import Sight
from kemo_ros.events.reaches import Reaches
from kemo_ros.events.scene import SceneWatch
from kemo_ros.events.settings import AutoSettings, to_steps
from kemo_ros.events.strokes import Strokes

START_UP_S = 0.3  # grippers often snap to their first command
REACHED = "an arm reached and turned back"
_MIN_PATCH_CHANGE = 0.25  # cosine distance; a moved block gives 0.3 to 1.3, a glint under 0.1
_SPEED_WINDOW_S = 0.1

# A step's number, its frame, its signals, and those of one speed window earlier.
_Moment = tuple[int, Frame, list[float], list[float]]


class AutoDetector(Generic[Frame]):
    """Takes one episode, step by step. With no `sight`, it goes by the joints alone."""

    def __init__(
        self, settings: AutoSettings, rate_hz: float, joint_names: Sequence[str], sight: Sight[Frame] | None
    ) -> None:
        self._settings, self._rate_hz, self._names = settings, rate_hz, joint_names
        self._joints = len(settings.scales)
        self._to_signals, self._arm_slices = _signal_matrix(settings)
        self._start_up_steps = to_steps(START_UP_S, rate_hz)
        self._window_steps = to_steps(_SPEED_WINDOW_S, rate_hz)
        self._recent: deque[list[float]] = deque(maxlen=self._window_steps + 1)
        self._strokes: list[tuple[int, Strokes[_Moment[Frame]]]] = []
        self._reaches: list[tuple[slice, Reaches[_Moment[Frame]]]] = []
        self._scene: SceneWatch[Frame, _Moment[Frame]] | None = None
        if sight and settings.watch_scene:
            self._scene = SceneWatch(sight, np.array(settings.still_within), rate_hz)
        self._waiting: deque[tuple[_Moment[Frame], float, bool, str]] = deque()
        self._step = self._keyframe_step = -1

    @property
    def saliency(self) -> float:
        return self._saliency(self._recent[-1], self._recent[0])

    def push(self, joints: np.ndarray, frame: Frame) -> Event[Frame] | None:
        self._step += 1
        array = self._to_signals.dot(joints)
        self._recent.append(signals := array.tolist())
        now = (self._step, frame, signals, self._recent[0])
        if self._step == self._start_up_steps:
            self._start(signals)
        for column, strokes in self._strokes:
            if mark := strokes.push(signals[column], now):
                self._note_stroke(mark, column - self._joints, strokes.direction)
        for columns, reaches in self._reaches:
            if mark := reaches.push(signals[columns], now):
                reason = "the gripper marked this reach" if reaches.gripped else REACHED
                self._waiting.append((mark, math.nan, not reaches.gripped, reason))
        if self._scene and (found := self._scene.push(array[: self._joints], frame, now)):
            mark, change = found
            changed = change > _MIN_PATCH_CHANGE
            reason = "the scene changed" if changed else "pixels changed, but the scene looks the same"
            self._waiting.append((mark, change, changed, reason))
        return self._next_event(now) if self._waiting else None

    def _start(self, signals: list[float]) -> None:
        for column, gripper in enumerate(self._settings.grippers, self._joints):
            self._strokes.append((column, Strokes(gripper, self._rate_hz, signals[column])))
        for columns, arm in zip(self._arm_slices, self._settings.arms, strict=True):
            self._reaches.append((columns, Reaches(arm, signals[columns])))

    def _note_stroke(self, mark: _Moment[Frame], gripper: int, direction: int) -> None:
        # Recordings do not say which way is open.
        first, *others = self._settings.grippers[gripper].joints
        name = f"the hand of {self._names[first]}" if others else self._names[first]
        self._waiting.append((mark, math.nan, True, f"{name} {'rose' if direction > 0 else 'fell'}"))
        for arm, (_, reaches) in zip(self._settings.arms, self._reaches, strict=True):
            if gripper in arm.grippers:
                reaches.note_stroke()

    def _next_event(self, now: _Moment[Frame]) -> Event[Frame]:
        mark, change, accepted, reason = self._waiting.popleft()
        # An event that another has overtaken moves to the present, so that neither hides the other.
        step, frame, signals, earlier = now if accepted and mark[0] <= self._keyframe_step else mark
        if accepted:
            self._keyframe_step = step
        return Event(step, self._step, self._saliency(signals, earlier), change, accepted, reason, frame)

    def _saliency(self, signals: list[float], earlier: list[float]) -> float:
        """1 / (1 + speed), with speed in joint ranges a second."""
        travel = math.dist(signals[: self._joints], earlier[: self._joints])
        return 1 / (1 + travel * self._rate_hz / self._window_steps)


def _signal_matrix(settings: AutoSettings) -> tuple[np.ndarray, list[slice]]:
    """One product gives every signal of a step: the scaled joints, each gripper, then each arm's pose."""
    scaled = np.diag(settings.scales)
    blocks, slices = [scaled, settings.gripper_matrix()], []
    for arm in settings.arms:
        start = sum(map(len, blocks))
        slices.append(slice(start, start + len(arm.joints)))
        blocks.append(scaled[list(arm.joints)])
    return np.vstack(blocks), slices
