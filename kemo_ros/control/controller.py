"""Turns action chunks into one limited joint command per tick. Time is passed in."""

from collections.abc import Sequence

import numpy as np

from kemo_ros.control.chunk import BLEND_S, MAX_CHUNK_AGE_S, Chunk, Fade
from kemo_ros.control.limiter import Limiter
from kemo_ros.control.teleop import SLOW_SPEED
from kemo_ros.errors import KemoError
from kemo_ros.robot import Robot, by_name, is_gripper

_MAX_CHUNK_LEAD_S = 0.1
# After a stall, resume from where the arm is instead of leaping to where it would have been.
MAX_TICK_PERIODS = 3


class Controller:
    """Plays the newest chunk, fading in from the one before. With none left, it brakes and holds."""

    def __init__(
        self,
        robot: Robot,
        position: np.ndarray,
        now_s: float,
        speed: float = 1.0,
        limiter: type[Limiter] = Limiter,
    ) -> None:
        """`speed` is the share of the velocity limits that chunks may use."""
        self._robot, self._speed = robot, speed
        self._limiter = limiter(robot, position)
        self._max_tick_s = MAX_TICK_PERIODS / robot.control_rate_hz
        self._now_s = now_s
        self._chunk: Chunk | None = None
        self._fade: Fade | None = None
        self._goal: tuple[np.ndarray, float] | None = None  # a pose, and the speed to approach it at
        self._last: tuple[Chunk | Fade | None, float, np.ndarray] = (None, now_s, position)
        self.starved_ticks = 0

    @property
    def command(self) -> np.ndarray:
        return self._limiter.position

    @property
    def still(self) -> bool:
        return not self._limiter.velocity.any()

    @property
    def arrived(self) -> bool:
        return self._goal is not None and bool(np.allclose(self.command, self._goal[0], rtol=0, atol=1e-3))

    @property
    def blocked(self) -> str:
        """The obstacle in the way, if any."""
        return self._limiter.blocked

    def submit(self, chunk: Chunk, joint_names: Sequence[str], blend_s: float = BLEND_S) -> None:
        """Fade to `chunk` over `blend_s`, or raise KemoError and leave the current one playing."""
        chunk = self._checked(chunk, joint_names)
        self._fade = self._fade_to(chunk, blend_s) if blend_s else None
        self._chunk, self._goal = chunk, None

    def hold(self) -> None:
        """Forget every target: brake, then stay."""
        self._chunk = self._fade = self._goal = None

    def approach(self, pose: np.ndarray, speed: float) -> None:
        self.hold()
        self._goal = (pose, speed)

    def go_home(self) -> None:
        """Move slowly to the home pose. Grippers keep what they hold."""
        grippers = [is_gripper(name) for name in self._robot.joint_names]
        self.approach(np.where(grippers, self.command, self._robot.home), SLOW_SPEED)

    def tick(self, now_s: float) -> np.ndarray:
        """Advance to `now_s` and return the command."""
        dt_s = min(now_s - self._now_s, self._max_tick_s)
        if dt_s <= 0.0:
            return self.command
        self._now_s = now_s
        if self._goal is not None:
            pose, speed = self._goal
            self._limiter.follow(pose, pose, dt_s, speed)
        elif self._chunk is not None and now_s <= self._chunk.end_s:
            self._limiter.follow(*self._targets(self._fade or self._chunk, dt_s), dt_s, self._speed)
        else:
            self.starved_ticks += self._chunk is not None
            self._limiter.brake(dt_s)
        return self.command

    def _targets(self, course: Chunk | Fade, dt_s: float) -> tuple[np.ndarray, np.ndarray]:
        """At the start and the end of this tick. The first is usually known from the last tick."""
        last_course, last_s, before = self._last
        if course is not last_course or self._now_s - last_s != dt_s:
            before = course.at(self._now_s - dt_s)
        self._last = (course, self._now_s, after := course.at(self._now_s))
        return before, after

    def _fade_to(self, chunk: Chunk, blend_s: float) -> Fade:
        """From the targets so far, any unfinished fade included."""
        if self._chunk is None or self._now_s > self._chunk.end_s:
            return Fade(lambda _: self.command, chunk, self._now_s, blend_s)
        return Fade((self._fade or self._chunk).at, chunk, self._now_s, blend_s)

    def _checked(self, chunk: Chunk, joint_names: Sequence[str]) -> Chunk:
        wanted = self._robot.joint_names
        if strangers := [name for name in joint_names if name not in wanted]:
            raise KemoError(f"the robot has no joint '{strangers[0]}'")
        positions = by_name(chunk.positions, joint_names, wanted)
        if len(positions) < 2 or not 0.0 < chunk.period_s <= 1.0:
            raise KemoError(f"{len(positions)} rows, {chunk.period_s} s apart, are not a trajectory")
        if not np.isfinite(positions).all():
            raise KemoError("a position is not finite")
        age_s = self._now_s - chunk.start_s
        if age_s > MAX_CHUNK_AGE_S or chunk.end_s <= self._now_s:
            raise KemoError(f"stale: its observation is {age_s:.2f} s old")
        if age_s < -_MAX_CHUNK_LEAD_S - chunk.period_s:
            raise KemoError(f"stamped {-age_s:.2f} s in the future")
        if self._chunk is not None and chunk.start_s <= self._chunk.start_s:
            raise KemoError("stale: no newer than the chunk being played")
        return Chunk(chunk.start_s, chunk.period_s, positions)
