"""Keeps the limiter's commands out of the table, the boxes and the other arms."""

import zlib
from collections.abc import Callable
from pathlib import Path

import numba
import numpy as np

from kemo_ros.control import kinematics, workspace_gaps
from kemo_ros.control.kinematics import place
from kemo_ros.control.workspace_escape import advance
from kemo_ros.control.workspace_gaps import survey
from kemo_ros.control.workspace_steering import steer
from kemo_ros.errors import KemoError
from kemo_ros.robot import Robot
from kemo_ros.wiring.workspace import Workspace

# What the limiter would do with no obstacles: its velocity, the range it may pick from this tick, the
# speed limit, the target's velocity and distance, and the speed that could still stop there.
_REQUEST = ("proposed", "low", "high", "fastest", "drift", "error", "closing")
_LIMITS = ("lower", "upper", "acceleration")
_STATE = ("position", "velocity", "escape_velocity", "escape_s")
_PLAN = ("step_velocity", "next_position", "next_velocity", "next_s")
_JOINT = np.dtype(
    [*((name, "f8") for name in _REQUEST + _LIMITS + _STATE + _PLAN), ("arm", "i8"), ("grips", "?")],
    align=True,
)


class Guard:
    """Takes the limiter's steps for it, starting at rest."""

    def __init__(self, robot: Robot, workspace: Workspace, position: np.ndarray) -> None:
        try:
            workspace.check_joints(robot.joint_names)
        except ValueError as error:
            raise KemoError(str(error)) from error
        links, points, reach = kinematics.build(robot, workspace)
        pairs, names = workspace_gaps.build(workspace, links, points)
        self._names = [*names, ""]
        self._arms = len(workspace.arms)
        self._joints = joints = np.zeros(len(robot.joints), _JOINT)
        self._model = (links, points, pairs, reach, joints)
        arm_of = {name: number for number, arm in enumerate(workspace.arms) for name in arm.all_joints}
        joints["arm"] = [arm_of.get(name, -1) for name in robot.joint_names]
        joints["grips"] = [any(name == arm.gripper for arm in workspace.arms) for name in robot.joint_names]
        joints[list(_LIMITS)] = [(joint.lower, joint.upper, joint.max_acceleration) for joint in robot.joints]
        self._position, self._velocity = joints["position"], joints["velocity"]
        self._request = joints.view(np.float64).reshape(len(joints), -1).T[: len(_REQUEST)]

        # Standing still for a tick compiles everything, and measures the gaps.
        self._position[:] = robot.home
        self.step(True, 1.0)
        for (arm, obstacle), gap_m in self.gaps_m.items():
            if gap_m < 0.0:
                raise KemoError(f"workspace: at home, the {arm} is {-gap_m:.3f} m inside the {obstacle}")
        pairs["rest"] = pairs["floor"] = -np.inf
        self._position[:] = position
        self.step(True, 1.0)

    @property
    def gaps_m(self) -> dict[tuple[str, str], float]:
        """From each arm to each obstacle, as of the last step."""
        gaps: dict[tuple[str, str], float] = {}
        for pair in self._model[2]:
            key = self._names[pair["arms"][0]], self._names[pair["names"][0]]
            gaps[key] = min(gaps.get(key, np.inf), float(pair["gap"]))
        return gaps

    def propose(self, *request: np.ndarray) -> None:
        """Set the first fields of _REQUEST."""
        self._request[: len(request)] = request

    def step(self, following: bool, dt_s: float) -> tuple[np.ndarray, np.ndarray, str]:
        """The new position and velocity, and what is in the way. An arm that is not following brakes."""
        name = _step(*self._model, self._arms, following, float(dt_s))
        return self._position.copy(), self._velocity.copy(), self._names[name]


def _cached_step() -> Callable[..., int]:
    # numba's cache watches this file and the closure, but would miss an update to the other files.
    checksum = zlib.crc32(
        b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("[kw]*.py")))
    )

    @numba.njit(cache=True, error_model="numpy")
    def step(
        links: np.ndarray,
        points: np.ndarray,
        pairs: np.ndarray,
        reach: np.ndarray,
        joints: np.ndarray,
        arms: int,
        following: bool,
        dt_s: float,
    ) -> int:
        _ = checksum  # puts it in the closure
        name, stepping = -1, np.empty(arms, np.bool_)
        stepping[:] = following
        if following:
            place(links, points, joints["position"])
            survey(points, pairs)
            for arm in range(arms):
                name = max(name, steer(links, points, pairs, reach, joints, arm, dt_s))
        return max(name, advance(links, points, pairs, reach, joints, stepping, dt_s))

    return step


_step = _cached_step()
