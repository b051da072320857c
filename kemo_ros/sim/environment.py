"""The tasks as Gymnasium environments. Importing this registers `kemo_ros/CoverBlocks-v0` and the rest."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from kemo_ros.errors import KemoError, unknown
from kemo_ros.robot import Robot
from kemo_ros.sim.disturbance import DISTURBANCES
from kemo_ros.sim.lockstep import Lockstep
from kemo_ros.sim.task import DEMONSTRATION, EVALUATION, VALIDATION, find_task, task_names

Observation = dict[str, Any]

_STREAMS = {"training": DEMONSTRATION, "validation": VALIDATION, "evaluation": EVALUATION}
_SOFT_LIMIT = 0.1  # a joint can be pushed a little beyond its range


class TaskEnv(gymnasium.Env[Observation, np.ndarray]):
    """Observations have LeRobot's names. Actions are joint targets, which go through the controller."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": Robot.load().step_rate_hz}  # noqa: RUF012

    def __init__(
        self, task: str, scenes: str = "training", disturbance: str = "none", render_mode: str | None = None
    ) -> None:
        for kind, name, valid in (
            ("scenes", scenes, _STREAMS),
            ("disturbance", disturbance, DISTURBANCES),
            ("render mode", render_mode or "rgb_array", self.metadata["render_modes"]),
        ):
            if name not in valid:
                raise KemoError(unknown(kind, name, valid))
        robot = Robot.load()
        self.task, self.render_mode = find_task(task)(robot), render_mode
        self._stream, self._disturbance = _STREAMS[scenes], DISTURBANCES[disturbance]
        lower, upper = np.array([(joint.lower, joint.upper) for joint in robot.joints], np.float32).T
        images = {
            camera.name: spaces.Box(0, 255, (camera.height_px, camera.width_px, 3), np.uint8)
            for camera in robot.cameras
        }
        joints = spaces.Box(lower - _SOFT_LIMIT, upper + _SOFT_LIMIT)
        self.observation_space = spaces.Dict({"pixels": spaces.Dict(dict(images)), "agent_pos": joints})
        self.action_space = spaces.Box(lower, upper)
        self._range = (joints.low, joints.high)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        scene = int(self.np_random.integers(2**31)) if seed is None else seed
        self.task.reset(scene, self._stream, self._disturbance)
        self._run = Lockstep(self.task)
        return self._observation(), self._info()

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """The reward is the share of the stages that this step completed."""
        action, before = np.array(action, np.float64), self.task.progress
        if action.shape != self.action_space.shape or not np.isfinite(action).all():
            raise KemoError(f"an action is {len(self._range[0])} finite joint targets, not {action}")
        self._run.follow(action)
        after = self.task.progress
        reward = (after.stages - before.stages) / len(self.task.stages)
        return self._observation(), reward, after.done and not after.timed_out, after.timed_out, self._info()

    def render(self) -> Any:
        """The cameras, side by side."""
        return np.hstack(self.task.world.render(self.task.world.poses())) if self.render_mode else None

    def _observation(self) -> Observation:
        world = self.task.world
        return {
            "pixels": dict(zip(world.robot.camera_names, world.render(world.poses()), strict=True)),
            "agent_pos": np.clip(world.joints.astype(np.float32), *self._range),
        }

    def _info(self) -> dict[str, Any]:
        progress = self.task.progress
        return {
            "task": self.task.instruction,
            "is_success": progress.success,
            "stages": progress.stages,
            "failure": progress.failure,
            "interrupted": self._run.interrupted,
        }


def environment_id(task: str) -> str:
    return f"kemo_ros/{task.title().replace('-', '')}-v0"


for _name in task_names():
    gymnasium.register(environment_id(_name), f"{__name__}:TaskEnv", kwargs={"task": _name})
