import itertools

import mujoco
import numpy as np
import pytest

from kemo_ros.sim.lockstep import play_expert
from kemo_ros.sim.render import Renderer
from kemo_ros.sim.task import VALIDATION
from kemo_ros.sim.world import CAMERA_NAMES

LIGHT = np.array([0.45, 0.3, 0.84])


def cast(world, camera, width, height):
    """The same picture from MuJoCo's own rays and normals."""
    model, view = world.model, world.data.camera(camera)
    focal_px = height / 2 / np.tan(np.radians(model.camera(camera).fovy[0]) / 2)
    image, geom, normal = np.zeros((height, width, 3)), np.zeros(1, np.int32), np.zeros(3)
    groups = np.array([1, 1, 1, 0, 1, 1], np.uint8)
    for row, column in np.ndindex(height, width):
        ray = view.xmat.reshape(3, 3) @ (column + 0.5 - width / 2, height / 2 - row - 0.5, -focal_px)
        if mujoco.mj_ray(model, world.data, view.xpos, ray / focal_px, groups, True, -1, geom, normal) >= 0:
            image[row, column] = 255 * model.geom_rgba[geom[0], :3] * (0.66 + 0.34 * normal @ LIGHT)
    return image


@pytest.mark.parametrize("steps", [1, 90])  # at home, and holding a cover
def test_images_match_mujocos_ray_casting(task, steps):
    world = task.world
    for _ in itertools.islice(play_expert(task, 0, VALIDATION, shoves=False), steps):
        pass
    world.refresh()
    world.model.geom_group[0] = 3  # the collision plane lies in the table's visible top
    for camera in CAMERA_NAMES:
        image = Renderer(world.model).render(world.poses(), camera, 64, 48)
        wrong = np.abs(image - cast(world, camera, 64, 48)).max(-1) > 1.5
        assert wrong.mean() < 0.002, camera


def test_the_robots_left_is_the_overhead_images_right(task):
    red, green, blue = task.world.render(task.world.poses())[0].astype(int).transpose(2, 0, 1)
    assert np.nonzero(red > 3 * green)[1].mean() > 120
    assert np.nonzero((blue > 3 * red) & (blue > 100))[1].mean() < 72


def test_poses_can_be_drawn_after_the_world_has_moved_on(task):
    poses = task.world.poses()
    then = task.world.render(poses)
    task.reset(1, VALIDATION)
    np.testing.assert_array_equal(task.world.render(poses), then)
    assert not np.array_equal(task.world.render(task.world.poses()), then)
