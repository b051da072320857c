"""The scripted expert. Unlike a policy, it reads the simulator's state."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kemo_ros.sim.arm import SIDES, arm_joints
from kemo_ros.sim.moves import Move
from kemo_ros.sim.world import World

Script = Iterator[None]  # yields once per step

_HOMES_M = np.array([[0.2, 0.3, 0.14], [0.2, -0.3, 0.14]])
_HOME_JITTER_M = 0.003
_AIM_ERROR_M = 0.002
_MAX_SPEED_M_S = 0.28
_MAX_ACCELERATION_M_S2 = 1.5
_GAIN_PER_S = 5.0
_GRIPPER_SPEED_PER_S = 1.6
_SLIPPED_M = 0.035
_RAISED_M = 0.1
_TWIST_RAD = 0.7
_TWIST_SPEED_RAD_S = 1.2
_SHOVE_EVERY_S = 1.6
_SHOVE_S = 0.2
_SHOVE_SPEED_M_S = 0.075


def home_joints(rng: np.random.Generator) -> np.ndarray:
    """Both arms near home, grippers open."""
    tools_m = _HOMES_M + rng.normal(0.0, _HOME_JITTER_M, _HOMES_M.shape)
    return np.concatenate([[*arm_joints(arm, tool_m), 1.0] for arm, tool_m in enumerate(tools_m)])


@dataclass
class _Tool:
    """What one gripper is being told to do. Plain floats, as NumPy is slow on three numbers."""

    position_m: list[float]
    goal_m: list[float]
    hover_m: float = 0.0  # above the goal, until over it; with none, the path is straight
    velocity_m_s: Sequence[float] = (0.0, 0.0, 0.0)
    opening: float = 1.0
    twist_rad: float = 0.0
    wanted_twist_rad: float = 0.0

    def advance(self, dt_s: float, shove_m_s: Sequence[float]) -> None:
        change = [
            wanted - now for wanted, now in zip(self._wanted_velocity(), self.velocity_m_s, strict=True)
        ]
        share = _share(math.hypot(*change), _MAX_ACCELERATION_M_S2 * dt_s)
        self.velocity_m_s = [now + part * share for now, part in zip(self.velocity_m_s, change, strict=True)]
        for axis in range(3):
            self.position_m[axis] += (self.velocity_m_s[axis] + shove_m_s[axis]) * dt_s
        self.twist_rad += _within(self.wanted_twist_rad - self.twist_rad, _TWIST_SPEED_RAD_S * dt_s)

    def _wanted_velocity(self) -> tuple[float, float, float]:
        x, y, z = (goal - now for goal, now in zip(self.goal_m, self.position_m, strict=True))
        gain = _GAIN_PER_S
        if self.hover_m:
            # A funnel: high until over the goal, and no sideways travel while too low for the distance.
            z += self.hover_m * min(max((math.hypot(x, y) - 0.008) / 0.04, 0.0), 1.0)
            gain *= min(max((0.035 - z) / 0.025, 0.0), 1.0)
        gain *= _share(gain * math.hypot(x, y), _MAX_SPEED_M_S)
        return gain * x, gain * y, _within(_GAIN_PER_S * z, _MAX_SPEED_M_S)


class Expert:
    """Steers both tools by feedback, so that it recovers from the shoves it gives itself."""

    def __init__(self, world: World, rng: np.random.Generator, shoves: bool, pace: float = 1.0) -> None:
        self._world, self._rng, self._shoves = world, rng, shoves
        self._dt_s = pace / world.robot.step_rate_hz
        self._tools = [_Tool(*(world.tool_m(arm).tolist() for _ in range(2))) for arm in range(len(SIDES))]
        self._shoves_m_s = [[0.0] * 3] * len(SIDES)
        self._shove_left_s = 0.0
        self.perturbed = False  # whether the last targets were shoved, and so are not worth imitating

    def targets(self) -> np.ndarray:
        """Advance one step towards the current goals and return the joint targets."""
        self._update_shove()
        joints = []
        for arm, tool in enumerate(self._tools):
            tool.advance(self._dt_s, self._shoves_m_s[arm] if self.perturbed else (0.0, 0.0, 0.0))
            *angles, wrist = arm_joints(arm, tool.position_m)
            joints += [*angles, wrist + tool.twist_rad, tool.opening]
        return np.array(joints)

    def keep_still(self, waiting: Callable[[], bool]) -> Script:
        """With no shoves either: a detector watches the scene only while the robot is still."""
        shoves, self._shoves = self._shoves, False
        while waiting():
            yield
        self._shoves = shoves

    def perform(self, moves: Sequence[Move]) -> Script:
        """Make each move, again if the prop slips. Every try starts and ends at home."""
        yield from self._rest()
        for move in moves:
            delivered = False
            while not delivered:
                delivered = yield from self._deliver(move)
                yield from self._set_opening(move.arm, move.grip.released)
                yield from self._return_home(move.arm, move.grip.clearance_m if delivered else 0.0)

    def _deliver(self, move: Move) -> Generator[None, None, bool]:
        world, arm, tool = self._world, move.arm, self._tools[move.arm]
        yield from self._reach(
            arm, lambda: world.position_m(move.prop) + move.grip.offset_m, move.grip.clearance_m
        )
        yield from self._set_opening(arm, move.grip.opening)
        yield from self._wait(0.07)
        # Aim the prop, not the tool: it may sit off centre between the fingers.
        in_hand_m, grasped_m = world.tool_m(arm) - world.position_m(move.prop), tool.position_m[2]
        goal_m = world.spot_m(move.onto) + in_hand_m
        if move.grip.slides:
            # Rails allow no error sideways.
            carry = self._reach(arm, lambda: np.array([goal_m[0], *tool.goal_m[1:]]), 0.0, aim_error_m=0.0)
        else:
            drop_m = max(round(world.position_m(move.prop)[2] - move.onto.height_m, 3), 0.0)
            carry = self._carry(move, goal_m, move.grip.clearance_m + drop_m)
        for _ in carry:
            if world.tool_m(arm)[2] - world.position_m(move.prop)[2] > in_hand_m[2] + _SLIPPED_M:
                tool.goal_m, tool.hover_m = [*tool.position_m[:2], grasped_m + move.grip.clearance_m], 0.0
                return False
            yield
        return True

    def _carry(self, move: Move, goal_m: np.ndarray, hover_m: float) -> Script:
        tool = self._tools[move.arm]
        if move.raised:
            tool.goal_m, tool.hover_m = [*tool.goal_m[:2], goal_m[2] + _RAISED_M], 0.0
            while tool.position_m[2] < tool.goal_m[2] - 0.03:
                yield
            # The turn of the wrist lets a single frame tell the way down from the way up.
            tool.wanted_twist_rad = _TWIST_RAD
            while tool.twist_rad < _TWIST_RAD - 1e-9:
                yield
        yield from self._reach(move.arm, lambda: goal_m, hover_m)

    def _wait(self, duration_s: float) -> Script:
        for _ in range(round(duration_s / self._dt_s)):
            yield

    def _rest(self) -> Script:
        """Pause for a random time, so that timing does not tell the stage."""
        yield from self._wait(self._rng.uniform(0.2, 0.5))

    def _return_home(self, arm: int, rise_m: float) -> Script:
        tool = self._tools[arm]
        tool.goal_m, tool.hover_m = [*tool.position_m[:2], tool.position_m[2] + rise_m], 0.0
        while tool.position_m[2] < tool.goal_m[2] - 0.03:
            yield
        tool.wanted_twist_rad = 0.0
        # Both homes move, so that no pose tells which arm worked last.
        homes_m = _HOMES_M + self._rng.normal(0.0, _HOME_JITTER_M, _HOMES_M.shape)
        for each, home_m in zip(self._tools, homes_m.tolist(), strict=True):
            each.goal_m = home_m
        while math.dist(tool.position_m, tool.goal_m) > 0.012:
            yield
        yield from self._set_opening(arm, 1.0)
        yield from self._rest()

    def _reach(
        self, arm: int, goal_m: Callable[[], np.ndarray], hover_m: float, aim_error_m: float = _AIM_ERROR_M
    ) -> Script:
        tool, error_m = self._tools[arm], self._rng.normal(0.0, aim_error_m, 3) * (1, 1, 0)
        while True:
            tool.goal_m, tool.hover_m = (goal_m() + error_m).tolist(), hover_m
            if math.dist(tool.goal_m, tool.position_m) < 0.004:
                return
            yield

    def _set_opening(self, arm: int, opening: float) -> Script:
        tool = self._tools[arm]
        while abs(gap := opening - tool.opening) > 1e-9:
            tool.opening += _within(gap, _GRIPPER_SPEED_PER_S * self._dt_s)
            yield

    def _update_shove(self) -> None:
        self._shove_left_s -= self._dt_s
        if self._shoves and self._shove_left_s <= 0 and self._rng.random() < self._dt_s / _SHOVE_EVERY_S:
            self._shove_left_s = _SHOVE_S
            shoves_m_s = self._rng.normal(0.0, _SHOVE_SPEED_M_S, _HOMES_M.shape) * (1, 1, 0.5)
            # Near the table a shove would wreck the scene instead of teaching a correction.
            if min(tool.position_m[2] for tool in self._tools) <= 0.105:
                shoves_m_s = np.clip(shoves_m_s * (0.35, 0.35, 0.0), -0.04, 0.04)
            self._shoves_m_s = shoves_m_s.tolist()
        self.perturbed = self._shove_left_s > 0


def _share(length: float, most: float) -> float:
    return most / length if length > most else 1.0


def _within(value: float, most: float) -> float:
    return min(max(value, -most), most)
