import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kemo_ros.control.limiter import Limiter
from kemo_ros.robot import Robot

ROBOT = Robot.load()
LOWER, UPPER, FASTEST, HARDEST = (
    np.array([getattr(joint, key) for joint in ROBOT.joints])
    for key in ("lower", "upper", "max_velocity", "max_acceleration")
)
DT_S = 1 / 240
TARGETS = st.lists(st.floats(-10, 10), min_size=14, max_size=14).map(np.array)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.tuples(st.none() | TARGETS, st.integers(1, 120), st.floats(1e-4, 0.0125)), max_size=6))
def test_limits_hold_for_any_targets_and_ticks(moves):
    limiter, before = Limiter(ROBOT, ROBOT.home), ROBOT.home
    for target, ticks, dt_s in moves:
        for _ in range(ticks):
            position, velocity = limiter.position, limiter.velocity
            if target is None:
                limiter.brake(dt_s)
            else:
                limiter.follow(before, target, dt_s)
                before = target
            step = (limiter.position - position) / dt_s
            assert (np.abs(step) <= FASTEST + 1e-9).all()
            assert (np.abs(step - velocity) <= HARDEST * dt_s + 1e-9).all()
            assert (limiter.position >= LOWER - 1e-9).all()
            assert (limiter.position <= UPPER + 1e-9).all()
            assert not limiter.blocked


def test_a_target_within_the_limits_is_followed_without_lag():
    limiter, before = Limiter(ROBOT, ROBOT.home), ROBOT.home
    for tick in range(1, 200):
        target = ROBOT.home - 0.1 * (1 - np.cos(5 * tick * DT_S))
        limiter.follow(before, target, DT_S)
        assert limiter.position == pytest.approx(target, abs=1e-6)
        before = target


def test_speed_is_a_share_of_the_limit_and_braking_ends_at_rest():
    limiter = Limiter(ROBOT, ROBOT.home)
    for _ in range(30):
        limiter.follow(LOWER, LOWER, DT_S, speed=0.25)
    assert limiter.velocity == pytest.approx(-0.25 * FASTEST)
    for _ in range(7):
        limiter.brake(DT_S)
    assert not limiter.velocity.any()


def test_a_joint_found_outside_its_range_walks_back():
    limiter = Limiter(ROBOT, UPPER + 0.2)
    limiter.follow(UPPER, UPPER, DT_S)
    assert limiter.position == pytest.approx(UPPER + 0.2 - HARDEST * DT_S**2)
    for _ in range(200):
        limiter.follow(UPPER, UPPER, DT_S)
    assert limiter.position == pytest.approx(UPPER)
