"""Real-time chunking's bookkeeping: when to ask for a plan, what is committed, and where a plan joins in.

Time is counted in steps, and passed in. The policy node, lockstep and the openpi wrapper all use it.
"""

import math
import statistics
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kemo_ros.control.chunk import BLEND_S, MAX_CHUNK_AGE_S, Chunk, Fade
from kemo_ros.robot import Robot, is_gripper

NOT_FINITE = "was not finite"
_DELAYS_KEPT = 5
# A plan that takes longer than this share of its own length is mostly spent when it arrives.
_MAX_OVERLAP = 2 / 3
# An arm that follows its targets is no farther behind than this, in seconds at its top speed.
_FOLLOWING_S = 0.1


def following_tolerance(robot: Robot, joint_names: Sequence[str], speed: float = 1.0) -> np.ndarray:
    """For a Planner. A gripper that holds something never reaches its target."""
    velocities = {joint.name: speed * joint.max_velocity for joint in robot.joints}
    return np.array(
        [math.inf if is_gripper(name) else _FOLLOWING_S * velocities[name] for name in joint_names]
    )


@dataclass(frozen=True, eq=False)
class Request:
    step: int
    leftover: np.ndarray | None  # the unplayed rows; row 0 is due at `step`
    delay_steps: int


class Planner:
    """One request is out at a time. Chunks are timed in steps: `start_s` is a step, `period_s` is 1."""

    def __init__(self, rate_hz: float, replan_steps: int, tolerance: np.ndarray | float = math.inf) -> None:
        """A joint farther than `tolerance` from its target is not following, so no row is committed."""
        self._replan_steps, self._tolerance = replan_steps, tolerance
        self._blend_steps = math.ceil(BLEND_S * rate_hz)
        self._max_age_steps = max(1, math.floor(MAX_CHUNK_AGE_S * rate_hz) - 1)
        self._delays: deque[int] = deque(maxlen=_DELAYS_KEPT)
        self._request: Request | None = None
        self.chunk: Chunk | None = None
        self.seam = 0.0  # how far the last plan was from the one it replaced, before joining them
        self.dropped = ""  # what was wrong with the last plan, if it was wanted and not played

    @property
    def delay_steps(self) -> int:
        """The longest of late: too short a guess would let a plan rewrite rows that have been played."""
        return max(self._delays, default=0)

    @property
    def overlapping(self) -> bool:
        """Whether plans come fast enough to be made on the move. If not, the arms stop for each."""
        return self.can_overlap(self._usual_delay, len(self.chunk.positions) if self.chunk else math.inf)

    def can_overlap(self, delay_steps: int, rows: float) -> bool:
        return delay_steps <= min(self._max_age_steps, _MAX_OVERLAP * rows)

    @property
    def _usual_delay(self) -> int:
        return statistics.median_low(self._delays or [0])

    def reset(self) -> None:
        """The arms no longer follow the chunk. An answer still on its way will be dropped."""
        self.chunk = self._request = None

    def ask(self, step: int, joints: np.ndarray) -> Request | None:
        """What to plan from at this step, if a plan is due."""
        chunk = self.chunk
        if self._request or (chunk and step < self._due_step(chunk)):
            return None
        leftover = None
        if chunk and step < chunk.end_s:
            leftover = chunk.positions[step - int(chunk.start_s) :]
            if (np.abs(leftover[0] - joints) > self._tolerance).any():
                leftover = None
        # The row that is due just as the plan arrives is past changing too.
        committed = 0 if leftover is None else min(self.delay_steps + 1, len(leftover))
        self._request = Request(step, leftover, committed)
        return self._request

    def abandon(self, request: Request) -> None:
        """No answer will come. The chunk plays on."""
        if request is self._request:
            self._request = None

    def answer(self, request: Request, positions: np.ndarray, step: int) -> Chunk | None:
        """Take the plan, at the first step that it can still change. None if it is not to be played."""
        self.dropped = ""
        if request is not self._request:
            return None
        self._request, old, elapsed = None, self.chunk, step - request.step
        patience = max(self._max_age_steps, 2 * self._usual_delay)
        self._delays.append(elapsed)
        # Only rows that were really played are skipped: arms that stood waiting resume where they stopped.
        played = int(min(max(old.end_s - request.step, 0), elapsed)) if old else 0
        if not np.isfinite(positions).all():
            self.dropped = NOT_FINITE
        elif elapsed > patience or played > min(self._max_age_steps, len(positions) - 2):
            self.dropped = "came too late"
        if self.dropped:
            return None
        self.chunk = new = Chunk(step - played, 1, positions)
        if old and request.leftover is not None:
            self.seam = float(np.abs(new.at(step) - old.at(step)).max())
            fade = Fade(old.at, new, step, self._blend_steps)
            rows = positions.astype(np.float64)
            for row in range(min(played + self._blend_steps, len(rows))):  # the fade leaves the rest alone
                rows[row] = (fade if row > played else old).at(new.start_s + row)
            self.chunk = Chunk(new.start_s, 1, rows)
        return self.chunk

    def _due_step(self, chunk: Chunk) -> float:
        if not self.overlapping:
            return chunk.end_s + self._blend_steps
        in_time = chunk.end_s - self.delay_steps - self._blend_steps
        return max(chunk.start_s + 1, min(chunk.start_s + self._replan_steps, in_time))
