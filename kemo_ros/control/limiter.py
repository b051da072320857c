"""Position, velocity, acceleration and workspace limits, applied to every command."""

import numpy as np

from kemo_ros.robot import Robot

# These functions take `limits`: rows of lower and upper positions, top speeds and top accelerations.
# The simulator compiles them, so they keep to what numba understands.


def propose(
    limits: np.ndarray,
    position: np.ndarray,
    target_before: np.ndarray,
    target: np.ndarray,
    dt_s: float,
    speed: float,
) -> tuple[np.ndarray, ...]:
    """The velocity that follows the target, the lowest and highest allowed, and the terms of the first."""
    lower, upper, max_velocity, max_acceleration = limits
    before = np.minimum(np.maximum(target_before, lower), upper)
    after = np.minimum(np.maximum(target, lower), upper)
    error = before - position
    gaps = np.maximum(np.concatenate((np.abs(error), upper - position, position - lower)), 0.0).reshape(3, -1)
    # The highest v that, kept for one tick, still stops within each gap: v dt + v^2 / 2a = gap.
    change = max_acceleration * dt_s
    closing, upward, downward = np.sqrt(change * change + 2 * max_acceleration * gaps) - change
    drift, fastest = (after - before) / dt_s, speed * max_velocity
    high, low = np.minimum(upward, fastest), -np.minimum(downward, fastest)
    wanted = np.maximum(np.minimum(drift + np.copysign(closing, error), high), low)
    return wanted, low, high, fastest, drift, error, closing


def reachable(limits: np.ndarray, velocity: np.ndarray, wanted: np.ndarray, dt_s: float) -> np.ndarray:
    change = limits[3] * dt_s
    return np.minimum(np.maximum(wanted, velocity - change), velocity + change)


def follow_freely(
    limits: np.ndarray,
    position: np.ndarray,
    velocity: np.ndarray,
    target_before: np.ndarray,
    target: np.ndarray,
    dt_s: float,
    speed: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The next position and velocity, with no obstacles."""
    wanted = propose(limits, position, target_before, target, dt_s, speed)[0]
    velocity = reachable(limits, velocity, wanted, dt_s)
    return position + velocity * dt_s, velocity


class Limiter:
    """Follows a moving target as closely as the joints' limits allow, starting at rest."""

    _follow_freely = staticmethod(follow_freely)

    def __init__(self, robot: Robot, position: np.ndarray) -> None:
        limits = [(it.lower, it.upper, it.max_velocity, it.max_acceleration) for it in robot.joints]
        self._limits = np.array(limits, np.float64).T.copy()
        # Not clipped: a joint found outside its range walks back instead of jumping.
        self.position = position.astype(np.float64)
        self.velocity = np.zeros_like(self.position)
        self.blocked = ""  # the obstacle that held the last step back
        self._guard = None
        if robot.workspace:
            from kemo_ros.control.workspace import Guard  # loads numba

            self._guard = Guard(robot, robot.workspace, self.position)

    def follow(self, target_before: np.ndarray, target: np.ndarray, dt_s: float, speed: float = 1.0) -> None:
        """Advance by `dt_s`, over which the target moved from `target_before` to `target`.

        `speed` is the share of each velocity limit that may be used.
        """
        limits, position, velocity = self._limits, self.position, self.velocity
        if self._guard:
            wanted, low, high, *terms = propose(limits, position, target_before, target, dt_s, speed)
            self._guard.propose(*reachable(limits, velocity, np.array([wanted, low, high]), dt_s), *terms)
            self.position, self.velocity, self.blocked = self._guard.step(True, dt_s)
        else:
            self.position, self.velocity = self._follow_freely(
                limits, position, velocity, target_before, target, dt_s, speed
            )

    def brake(self, dt_s: float) -> None:
        """Slow down as hard as allowed, then hold. In a workspace, each arm's joints stop together."""
        slower = reachable(self._limits, self.velocity, np.zeros_like(self.velocity), dt_s)
        if self._guard:
            self._guard.propose(slower)
            self.position, self.velocity, self.blocked = self._guard.step(False, dt_s)
        else:
            self.position, self.velocity = self.position + slower * dt_s, slower
