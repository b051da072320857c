"""A gripper's strokes, each way. They are told by travel, so neither pauses nor the rate change them."""

from typing import Generic, TypeVar

from kemo_ros.events.settings import Gripper, to_steps

Moment = TypeVar("Moment")

_STALL_S = 0.2


class Strokes(Generic[Moment]):
    """Marks each stroke once: half way, or where it stopped if an object cut it short."""

    def __init__(self, gripper: Gripper, rate_hz: float, value: float) -> None:
        self._noise, self._stall_steps = gripper.noise, to_steps(_STALL_S, rate_hz)
        self._min_rise, self._min_fall = gripper.min_stroke
        self._mid_rise, self._mid_fall = gripper.mid_stroke
        self._low = self._high = value  # since the last stroke began
        self.direction = 0  # of the last stroke: 1 rising, -1 falling
        self._mark_at = self._reached = 0.0  # times the direction
        self._unmarked: Moment | None = None  # the last progress of a stroke that has no mark yet
        self._stalled_steps = 0

    def push(self, value: float, moment: Moment) -> Moment | None:
        if value > self._high:
            self._high = value
        elif value < self._low:
            self._low = value
        if self._unmarked is None:
            if self.direction <= 0 and value - self._low > self._min_rise:
                self._begin(1, self._low + self._mid_rise, value, moment)
            elif self.direction >= 0 and self._high - value > self._min_fall:
                self._begin(-1, self._mid_fall - self._high, value, moment)
            else:
                return None
        position = value * self.direction
        if position > self._reached + self._noise or position >= self._mark_at:
            self._reached, self._unmarked, self._stalled_steps = position, moment, 0
        if position < self._mark_at and self._stalled_steps < self._stall_steps:
            self._stalled_steps += 1
            return None
        mark, self._unmarked = self._unmarked, None
        return mark

    def _begin(self, direction: int, mark_at: float, value: float, moment: Moment) -> None:
        self.direction, self._mark_at, self._reached = direction, mark_at, value * direction
        self._low = self._high = value
        self._unmarked, self._stalled_steps = moment, 0
