"""The moves that scripted experts are made of. Unlike policies, they read the simulator's state."""

from collections.abc import Callable, Iterator

import numpy as np

from kemo_ros.sim.arm import SIDES, arm_joints
from kemo_ros.sim.world import World

Move = Iterator[None]  # yields once per step

_HOMES_M = np.array([[0.2, 0.3, 0.14], [0.2, -0.3, 0.14]])
_HOME_JITTER_M = 0.003
_AIM_ERROR_M = 0.002
_CLEARANCE_M = 0.07
_MAX_SPEED_M_S = 0.28
_MAX_ACCELERATION_M_S2 = 1.5
_GAIN_PER_S = 5.0
_GRIPPER_SPEED_PER_S = 1.6
# Leaving half open and arriving fully open lets a single frame tell the two apart.
_RELEASED = 0.62
_SHOVE_EVERY_S = 1.6
_SHOVE_S = 0.2
_SHOVE_SPEED_M_S = 0.075


def home_joints(rng: np.random.Generator) -> np.ndarray:
    """Both arms near home, grippers open."""
    tools_m = _HOMES_M + rng.normal(0.0, _HOME_JITTER_M, _HOMES_M.shape)
    return np.concatenate([[*arm_joints(arm, tool_m), 1.0] for arm, tool_m in enumerate(tools_m)])


class Expert:
    """Steers both tools by feedback, so that it recovers from the shoves it gives itself."""

    def __init__(self, world: World, rng: np.random.Generator, shoves: bool) -> None:
        self._world, self._rng, self._shoves = world, rng, shoves
        self._dt_s = 1 / world.robot.step_rate_hz
        self._tools_m = np.array([self._measured_tool_m(arm) for arm in range(len(SIDES))])
        self._homes_m = self._tools_m.copy()
        self._velocities_m_s = np.zeros_like(self._tools_m)
        self._openings = np.ones(len(SIDES))
        self._goals_m: dict[int, np.ndarray] = {}
        self._shove_m_s = np.zeros_like(self._tools_m)
        self._shove_left_s = 0.0
        self.perturbed = False  # whether the last targets were shoved, and so are not worth imitating

    def targets(self) -> np.ndarray:
        """Advance one step towards the current goals and return the joint targets."""
        self._update_shove()
        for arm, home_m in enumerate(self._homes_m):
            wanted = self._wanted_velocity(
                self._tools_m[arm], self._goals_m.get(arm, home_m), arm in self._goals_m
            )
            change = _shortened(wanted - self._velocities_m_s[arm], _MAX_ACCELERATION_M_S2 * self._dt_s)
            self._velocities_m_s[arm] += change
        self._tools_m += (self._velocities_m_s + self._shove_m_s * self.perturbed) * self._dt_s
        return np.concatenate(
            [[*arm_joints(arm, tool_m), self._openings[arm]] for arm, tool_m in enumerate(self._tools_m)]
        )

    def move(self, arm: int, prop: str, grip_height_m: float, grip_opening: float, onto: str) -> Move:
        """Pick `prop` up, stand it on the table centred on `onto`, and return home."""
        world, grip_m = self._world, np.array([0.0, 0.0, grip_height_m])
        yield from self._reach(arm, lambda: world.position_m(prop) + grip_m)
        yield from self._set_opening(arm, grip_opening)
        yield from self.wait(0.07)
        # Aim the prop, not the tool: it may sit off centre between the fingers.
        in_hand_m = self._measured_tool_m(arm) - world.position_m(prop)
        goal_m = world.position_m(onto) * (1, 1, 0) + in_hand_m
        yield from self._reach(arm, lambda: goal_m)
        yield from self._set_opening(arm, _RELEASED)
        yield from self._return_home(arm)

    def wait(self, duration_s: float) -> Move:
        for _ in range(round(duration_s / self._dt_s)):
            yield

    def rest(self) -> Move:
        """Pause for a random time, so that timing does not tell the stage."""
        yield from self.wait(self._rng.uniform(0.2, 0.5))

    def _return_home(self, arm: int) -> Move:
        clear_m = self._tools_m[arm] + (0.0, 0.0, _CLEARANCE_M)
        self._goals_m[arm] = clear_m
        while self._tools_m[arm, 2] < clear_m[2] - 0.03:
            yield
        # Both homes move, so that no pose tells which arm worked last.
        self._homes_m = _HOMES_M + self._rng.normal(0.0, _HOME_JITTER_M, _HOMES_M.shape)
        del self._goals_m[arm]
        while np.linalg.norm(self._tools_m[arm] - self._homes_m[arm]) > 0.012:
            yield
        yield from self._set_opening(arm, 1.0)
        yield from self.rest()

    def _reach(self, arm: int, goal_m: Callable[[], np.ndarray]) -> Move:
        aim_error_m = self._rng.normal(0.0, _AIM_ERROR_M, 3) * (1, 1, 0)
        while True:
            self._goals_m[arm] = goal_m() + aim_error_m
            if np.linalg.norm(self._goals_m[arm] - self._tools_m[arm]) < 0.004:
                return
            yield

    def _set_opening(self, arm: int, opening: float) -> Move:
        most = _GRIPPER_SPEED_PER_S * self._dt_s
        while abs(gap := opening - self._openings[arm]) > 1e-9:
            self._openings[arm] += min(max(gap, -most), most)
            yield

    def _wanted_velocity(self, tool_m: np.ndarray, goal_m: np.ndarray, from_above: bool) -> np.ndarray:
        error_m = goal_m - tool_m
        if from_above and goal_m[2] < _HOMES_M[0, 2] - 0.03:
            # A funnel: high until over the goal, and no sideways travel while too low for the distance.
            away = min(max((float(np.hypot(*error_m[:2])) - 0.008) / 0.04, 0.0), 1.0)
            error_m[2] += _CLEARANCE_M * away
            error_m[:2] *= min(max((0.035 - error_m[2]) / 0.025, 0.0), 1.0)
        sideways = _shortened(_GAIN_PER_S * error_m[:2], _MAX_SPEED_M_S)
        return np.array([*sideways, *_shortened(_GAIN_PER_S * error_m[2:], _MAX_SPEED_M_S)])

    def _update_shove(self) -> None:
        self._shove_left_s -= self._dt_s
        # Near the table a shove would wreck the scene instead of teaching a correction.
        clear = self._tools_m[:, 2].min() > 0.105
        if self._shoves and self._shove_left_s <= 0 and self._rng.random() < self._dt_s / _SHOVE_EVERY_S:
            self._shove_left_s = _SHOVE_S
            self._shove_m_s = self._rng.normal(0.0, _SHOVE_SPEED_M_S, self._tools_m.shape) * (1, 1, 0.5)
            if not clear:
                self._shove_m_s = np.clip(self._shove_m_s * (0.35, 0.35, 0.0), -0.04, 0.04)
        self.perturbed = self._shove_left_s > 0

    def _measured_tool_m(self, arm: int) -> np.ndarray:
        return np.array(self._world.data.site(f"{SIDES[arm]}_tool").xpos)


def _shortened(vector: np.ndarray, length: float) -> np.ndarray:
    return vector * min(1.0, length / max(float(np.linalg.norm(vector)), 1e-12))
