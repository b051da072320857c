import numpy as np
import pytest

from kemo_ros.control.chunk import Chunk
from kemo_ros.control.controller import Controller
from kemo_ros.errors import KemoError
from kemo_ros.robot import Robot

ROBOT = Robot.load()
NAMES, HOME = ROBOT.joint_names, ROBOT.home
DT_S = 1 / ROBOT.control_rate_hz


def moving(start_s, offset=0.0, rad_s=0.5):
    """The first joint turning steadily from home."""
    rows = np.tile(HOME, (24, 1))
    rows[:, 0] += offset + rad_s * (start_s + np.arange(24) / 30)
    return Chunk(start_s, 1 / 30, rows)


def play(controller, first_s, last_s):
    ticks = range(round(first_s / DT_S) + 1, round(last_s / DT_S) + 1)
    return np.array([controller.tick(tick * DT_S) for tick in ticks])


def test_it_interpolates_between_rows_by_time():
    controller = Controller(ROBOT, HOME, 0.0)
    controller.submit(moving(0.0), NAMES)
    play(controller, 0, 0.3)
    expected = HOME[0] + 0.5 * (0.3 + DT_S * np.arange(1, 73))
    np.testing.assert_allclose(play(controller, 0.3, 0.6)[:, 0], expected, atol=1e-6)


def test_chunks_that_disagree_meet_without_a_jump():
    controller, commands = Controller(ROBOT, HOME, 0.0), []
    for index in range(6):
        controller.submit(moving(0.3 * index - 0.06, offset=0.02 * (-1) ** index), NAMES)
        commands += list(play(controller, 0.3 * index, 0.3 * index + 0.3)[:, 0])
    velocity = np.diff(commands[72:]) / DT_S
    assert np.abs(velocity - 0.5).max() < 0.6  # a bare switch would ask for 9.6 rad/s
    assert np.abs(np.diff(velocity) / DT_S).max() < 20
    assert controller.starved_ticks == 0


def test_starved_it_brakes_within_the_limit_and_holds():
    controller = Controller(ROBOT, HOME, 0.0)
    controller.submit(moving(0.0, rad_s=2.0), NAMES)
    positions = play(controller, 0, 2)[:, 0]
    assert np.abs(np.diff(positions, 2)).max() <= 30 * DT_S**2 + 1e-9
    assert np.ptp(positions[240:]) == 0
    assert controller.starved_ticks == pytest.approx((2 - 23 / 30) / DT_S, abs=1)


def test_a_speed_share_caps_chunks():
    controller = Controller(ROBOT, HOME, 0.0, speed=0.25)
    controller.submit(moving(0.0, rad_s=2.0), NAMES)
    assert np.diff(play(controller, 0, 0.7)[:, 0]).max() / DT_S == pytest.approx(0.75)


def test_joints_are_matched_by_name():
    plain, backwards = Controller(ROBOT, HOME, 0.0), Controller(ROBOT, HOME, 0.0)
    plain.submit(moving(0.0), NAMES)
    backwards.submit(Chunk(0.0, 1 / 30, moving(0.0).positions[:, ::-1]), NAMES[::-1])
    np.testing.assert_array_equal(play(plain, 0, 0.5), play(backwards, 0, 0.5))


@pytest.mark.parametrize(
    ("chunk", "names", "cause"),
    [
        (moving(0.0, offset=np.nan), NAMES, "not finite"),
        (moving(0.0, offset=np.inf), NAMES, "not finite"),
        (moving(0.0), ("elbow", *NAMES[1:]), "no joint 'elbow'"),
        (moving(0.0), (NAMES[1], *NAMES[1:]), "'left_joint1' is missing"),
        (moving(0.0), NAMES[1:], "14 values for 13"),
        (moving(-0.6), NAMES, "stale"),
        (moving(5.0), NAMES, "future"),
        (Chunk(0.0, np.nan, moving(0.0).positions), NAMES, "not a trajectory"),
        (Chunk(0.0, 1 / 30, np.zeros((0, 14))), NAMES, "not a trajectory"),
    ],
)
def test_a_bad_chunk_is_refused_and_moves_nothing(chunk, names, cause):
    controller = Controller(ROBOT, HOME, 0.0)
    with pytest.raises(KemoError, match=cause):
        controller.submit(chunk, names)
    assert (play(controller, 0, 0.2) == HOME).all()
