import numpy as np
import pytest

from kemo_ros.policy.normalisation import Normalisation, nearly_constant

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


def test_still_joints_and_grippers_are_named_and_their_noise_stays_small(data):
    joints, _ = data
    assert nearly_constant(NAMES, joints) == ["locked_wrist"]
    joints[:, 2] = 100 + joints[:, 2] / 600  # always open, in percent
    assert nearly_constant(NAMES, joints) == ["locked_wrist", "gripper"]
    assert Normalisation.fit(NAMES, joints, joints[:, None]).joints(joints)[:, 2].std() < 0.1


def test_a_rare_move_or_an_unseen_pose_gives_no_huge_value():
    joints = np.zeros((10_000, 3))
    chunks = joints[:, None].copy()
    chunks[0] = 1.0
    scale = Normalisation.fit(NAMES, joints, chunks)
    assert np.abs(scale.actions(chunks, joints)).max() == pytest.approx(20)
    assert scale.joints(np.array([3.0, -3.0, 0.0])).tolist() == [20, -20, 0]


def test_a_bump_on_a_joint_that_is_never_commanded_stays_a_small_input(data):
    scale = Normalisation.fit(NAMES, *data)
    assert scale.held == (False, True, False)
    np.testing.assert_allclose(scale.joints(np.array([3.0, 0.7, 50.0])), (4, 1, 0), atol=0.3)


def test_the_table_gives_each_joints_figures(data):
    joints, chunks = data
    name, *figures, kind = Normalisation.fit(NAMES, *data).table(NAMES).splitlines()[3].split()
    gripper = (joints[:, 2].mean(), joints[:, 2].std(), chunks[..., 2].mean(), chunks[..., 2].std())
    assert (name, kind) == ("gripper", "absolute")
    assert list(map(float, figures)) == pytest.approx(gripper, abs=1e-4)
