import numpy as np
import pytest

from kemo_ros.control.planner import Planner, following_tolerance
from kemo_ros.robot import Robot

SPEED = 0.02  # a step


def steady(request, joints):
    return joints + SPEED * np.arange(24)[:, None]


def run(delays, steps=200, plan=steady, planner=None):
    """One joint that follows its targets exactly. Returns its positions and the requests made."""
    planner, delays = planner or Planner(30, replan_steps=9), iter(delays)
    joints, played, requests, flight = np.zeros(1), [], [], None
    for step in range(steps):
        if flight and step >= flight[0]:
            planner.answer(*flight[1:], step)
            flight = None
        joints = planner.chunk.at(step) if planner.chunk else joints
        if request := planner.ask(step, joints):
            requests.append(request)
            flight = (step + next(delays), request, plan(request, joints))
        played.append(joints[0])
    return np.array(played), requests


@pytest.mark.parametrize("delay", [1, 3, 9, 11])
def test_inference_causes_no_pause_and_no_jump(delay):
    played, requests = run([delay] * 99)
    # The first plan is played from its first row: the arms had not moved meanwhile.
    np.testing.assert_allclose(played, SPEED * np.maximum(np.arange(200) - delay, 0), atol=1e-9)
    assert (requests[0].leftover, requests[-1].delay_steps) == (None, delay + 1)


def test_committed_rows_are_the_rows_then_played():
    rng = np.random.default_rng(0)
    played, requests = run([7] * 99, plan=lambda *given: steady(*given) + rng.normal(0, 0.1))
    for request in requests[1:-1]:
        committed = request.leftover[: request.delay_steps, 0]
        np.testing.assert_allclose(committed, played[request.step :][:8], atol=1e-12)


@pytest.mark.parametrize("delay", [2, 11])
def test_plans_that_disagree_are_faded_in_and_the_gap_is_reported(delay):
    planner, offsets = Planner(30, 9), iter([0, 0.1] * 50)

    def plan(request, _):
        return steady(request, SPEED * max(request.step - delay, 0) + next(offsets))

    played, _ = run([delay] * 99, plan=plan, planner=planner)
    assert np.abs(np.diff(played[delay:]) - SPEED).max() < 0.04  # a bare switch would give 0.1 or more
    assert planner.seam >= 0.099


def test_whatever_the_delays_no_row_is_skipped_or_played_twice():
    played, _ = run(np.random.default_rng(0).choice([1, 4, 12, 14, 20, 60], 999), steps=3000)
    # Arms that had stopped ease back in, and then catch up.
    assert -1e-9 <= np.diff(played).min() <= np.diff(played).max() < 1.7 * SPEED
    assert played[-1] > 500 * SPEED


def test_a_slow_model_stops_for_each_plan_and_plays_all_of_it():
    planner = Planner(30, 9)
    played, requests = run([90] * 9, steps=440, planner=planner)
    assert not planner.overlapping
    assert all(request.leftover is None for request in requests)
    assert played[:180].max() == 0  # nothing said that the first answer would be so slow
    assert played[-1] == pytest.approx(3 * 23 * SPEED)


def test_an_answer_that_is_unusually_late_moves_nothing():
    played, requests = run([2, 2, 2, 60, 999], steps=150)
    assert np.ptp(played[requests[3].step + 24 :]) == 0
    assert requests[4].leftover is None


def test_answers_from_before_a_reset_and_plans_that_are_not_finite_are_dropped():
    planner, joints = Planner(30, 9), np.zeros(1)
    early = planner.ask(0, joints)
    assert planner.ask(1, joints) is None
    planner.reset()
    late = planner.ask(2, joints)
    assert planner.answer(early, steady(early, joints), 3) is None
    assert planner.answer(late, np.full((24, 1), np.nan), 3) is None
    assert (planner.dropped, planner.chunk) == ("was not finite", None)


@pytest.mark.parametrize(("joint", "committed"), [(0, False), (6, True)])
def test_nothing_is_committed_once_an_arm_falls_behind_but_a_gripper_may(joint, committed):
    robot = Robot.load()
    planner = Planner(30, 9, following_tolerance(robot, robot.joint_names))
    planner.answer(planner.ask(0, robot.home), np.tile(robot.home, (24, 1)), 2)
    assert (planner.ask(11, robot.home - 0.5 * np.eye(14)[joint]).leftover is not None) == committed
