"""Position, velocity, acceleration and workspace limits, applied to every command."""

import numpy as np

from kemo_ros.robot import Robot


class Limiter:
    """Follows a moving target as closely as the joints' limits allow, starting at rest."""

    def __init__(self, robot: Robot, position: np.ndarray) -> None:
        joints = robot.joints
        self._lower = np.array([joint.lower for joint in joints])
        self._upper = np.array([joint.upper for joint in joints])
        self._max_velocity = np.array([joint.max_velocity for joint in joints])
        self._max_acceleration = np.array([joint.max_acceleration for joint in joints])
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
        before = np.minimum(np.maximum(target_before, self._lower), self._upper)
        after = np.minimum(np.maximum(target, self._lower), self._upper)
        error = before - self.position
        gaps = np.array([np.abs(error), self._upper - self.position, self.position - self._lower])
        closing, upward, downward = self._stoppable_speed(np.maximum(gaps, 0.0), dt_s)
        drift, fastest = (after - before) / dt_s, speed * self._max_velocity
        high, low = np.minimum(upward, fastest), -np.minimum(downward, fastest)
        wanted = np.maximum(np.minimum(drift + np.copysign(closing, error), high), low)
        if self._guard:
            self._guard.propose(
                *self._reachable(np.array([wanted, low, high]), dt_s), fastest, drift, error, closing
            )
            self.position, self.velocity, self.blocked = self._guard.step(True, dt_s)
        else:
            self._advance(wanted, dt_s)

    def brake(self, dt_s: float) -> None:
        """Slow down as hard as allowed, then hold. In a workspace, each arm's joints stop together."""
        if self._guard:
            self._guard.propose(self._reachable(np.zeros_like(self.velocity), dt_s))
            self.position, self.velocity, self.blocked = self._guard.step(False, dt_s)
        else:
            self._advance(np.zeros_like(self.velocity), dt_s)

    def _stoppable_speed(self, distance: np.ndarray, dt_s: float) -> np.ndarray:
        """The highest v that, kept for one tick, still stops within `distance`: v dt + v^2 / 2a = d."""
        change = self._max_acceleration * dt_s
        return np.asarray(np.sqrt(change * change + 2 * self._max_acceleration * distance) - change)

    def _reachable(self, velocity: np.ndarray, dt_s: float) -> np.ndarray:
        change = self._max_acceleration * dt_s
        return np.minimum(np.maximum(velocity, self.velocity - change), self.velocity + change)

    def _advance(self, wanted_velocity: np.ndarray, dt_s: float) -> None:
        self.velocity = self._reachable(wanted_velocity, dt_s)
        self.position = self.position + self.velocity * dt_s
