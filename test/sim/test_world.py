import numpy as np
import pytest

from kemo_ros.errors import KemoError
from kemo_ros.robot import Robot
from kemo_ros.sim.arm import BASES_M, SIDES, arm_joints
from kemo_ros.sim.task import DEMONSTRATION, PRETRAINING, VALIDATION
from kemo_ros.sim.world import check_robot


def test_inverse_kinematics_agree_with_mujocos_forward(task):
    world = task.world
    offsets_m = np.random.default_rng(0).uniform((0.18, -0.2, 0.03), (0.38, 0.2, 0.14), (20, 2, 3))
    for tools_m in BASES_M + offsets_m:
        world.set_joints(np.concatenate([[*arm_joints(arm, tools_m[arm]), 1.0] for arm in range(2)]))
        world.refresh()
        for side, tool_m in zip(SIDES, tools_m, strict=True):
            tool = world.data.site(f"{side}_tool")
            np.testing.assert_allclose(tool.xpos, tool_m, atol=1e-9)
            np.testing.assert_allclose(tool.xmat.reshape(3, 3)[:, :2].T, [[0, 0, -1], [0, 1, 0]], atol=1e-9)


def test_a_scene_depends_on_its_seed_and_stream_alone(task):
    def scene(seed, stream):
        task.reset(seed, stream)
        for _ in range(20):
            task.world.tick()
        return task.world.data.qpos.tobytes()

    scenes = [scene(seed, stream) for stream in (VALIDATION, DEMONSTRATION, PRETRAINING) for seed in range(3)]
    assert len(set(scenes)) == 9
    assert scene(0, VALIDATION) == scenes[0]


def test_a_robot_that_the_simulator_cannot_be_is_refused():
    robot = Robot.load()
    front = robot.cameras[0].model_copy(update={"name": "front"})
    for change, cause in [
        ({"joints": robot.joints[:7]}, "joints are"),
        ({"cameras": (front,)}, "cameras are"),
        ({"step_rate_hz": 50}, "must divide"),
    ]:
        with pytest.raises(KemoError, match=cause):
            check_robot(robot.model_copy(update=change))
