import numpy as np
import pytest

from kemo_ros.policy.normalisation import Normalisation

NAMES = ("shoulder", "locked_wrist", "gripper")


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    joints = rng.normal((1.0, 0.5, 50.0), (0.5, 1e-6, 30.0), (500, 3))
    return joints, joints[:, None] + rng.normal(0.0, (0.1, 1e-6, 5.0), (500, 4, 3))


def test_positions_undo_actions(data):
    joints, chunks = data
    scale = Normalisation.fit(NAMES, joints, chunks)
    np.testing.assert_allclose(scale.positions(scale.actions(chunks, joints), joints), chunks, atol=1e-4)


def test_moving_joints_are_standardised_and_a_still_ones_noise_is_not_blown_up(data):
    joints, chunks = data
    scale = Normalisation.fit(NAMES, joints, chunks)
    for values in (scale.joints(joints), scale.actions(chunks, joints).reshape(-1, 3)):
        np.testing.assert_allclose(values.mean(0), 0, atol=1e-4)
        np.testing.assert_allclose(values.std(0), (1, 0, 1), atol=1e-3)


def test_arm_actions_follow_the_observed_joints_and_grippers_do_not(data):
    scale, actions = Normalisation.fit(NAMES, *data), np.zeros((1, 3))
    shift = scale.positions(actions, np.ones(3)) - scale.positions(actions, np.zeros(3))
    np.testing.assert_allclose(shift, [[1, 1, 0]])
