import itertools

import numpy as np
import pytest

from kemo_ros.control.chunk import Chunk
from kemo_ros.sim.disturbance import DISTURBANCES, Disturbance
from kemo_ros.sim.lockstep import Lockstep, play_expert
from kemo_ros.sim.task import VALIDATION, shared_task


def spans(flags):
    """The (start, stop) of each run of true values."""
    edges = np.flatnonzero(np.diff([0, *map(int, flags), 0]))
    return list(zip(edges[::2], edges[1::2], strict=True))


def play(name, disturbance, watch=lambda task: None, seed=0):
    task = shared_task(name)
    steps = [(step, watch(task)) for step in play_expert(task, seed, VALIDATION, False, disturbance)]
    assert task.progress.success
    joints = np.array([step.joints for step, _ in steps])
    return task, joints, spans(step.perturbed for step, _ in steps), [seen for _, seen in steps]


def test_a_grasp_that_is_due_to_fail_leaves_the_example_alone():
    def first_move_slips(seed):
        task = shared_task("copy-order")
        task.reset(seed, VALIDATION)
        return task.disturbance_rng().choice(3) == 0

    seed = next(filter(first_move_slips, itertools.count()))
    _, _, ((_, stop),), _ = play("copy-order", DISTURBANCES["failed-grasp"], seed=seed)
    assert stop < 25 * 30


def test_a_pause_holds_the_arms_against_a_policy_and_stops_the_clock():
    task = shared_task("put-back")
    task.reset(0, VALIDATION, DISTURBANCES["pauses"])
    run, yaws, interrupted = Lockstep(task), [], []
    for _ in range(15 * 30):
        rows = run.controller.command + np.outer(np.arange(10), np.eye(14)[0]) * 0.005
        run.controller.submit(Chunk(run.time_s, run.period_s, rows), task.world.robot.joint_names)
        interrupted.append(run.interrupted)
        run.advance()
        yaws.append(task.world.joints[0])
    ((start, stop),) = spans(interrupted)
    assert (stop - start, task.elapsed_s) == (300, pytest.approx(5.0))
    assert np.ptp(yaws[start + 10 : stop]) < 1e-3
    assert min(yaws[start] - yaws[0], yaws[-1] - yaws[stop]) > 0.02


@pytest.mark.parametrize(("name", "seed"), [("put-back", 0), ("up-down-3-times", 1), ("make-sandwich", 2)])
def test_one_grasp_fails_and_the_expert_tries_again(name, seed):
    task, joints, interruptions, _ = play(name, DISTURBANCES["failed-grasp"], seed=seed)
    closed = spans(joints[:, [6, 13]].min(1) < 0.55)
    assert (len(closed), interruptions) == (len(task.moves) + 1, [])


def test_an_episode_that_ends_in_a_slip_leaves_the_next_its_friction():
    task = shared_task("tapped-cup")
    list(itertools.islice(play_expert(task, 0, VALIDATION, False, DISTURBANCES["failed-grasp"]), 10))
    _, joints, _, _ = play("tapped-cup", DISTURBANCES["none"])
    assert len(spans(joints[:, [6, 13]].min(1) < 0.55)) == 1


def test_unrelated_motion_comes_between_seeing_and_needing_and_touches_nothing():
    def watch(task):
        return task.moves_done, np.array([task.world.position_m(prop) for prop in ("butter", "marker")])

    _, joints, ((start, stop),), seen = play("plate-recall", Disturbance(unrelated_s=30.0), watch)
    assert stop - start == 900
    assert {done for done, _ in seen[start:stop]} == {1}
    assert np.ptp([props_m for _, props_m in seen[start:stop]], axis=0).max() < 1e-4
    assert np.ptp(joints[start:stop, [0, 6, 7, 13]], axis=0).min() > 0.3
    assert np.abs(joints[start] - joints[stop]).max() < 0.1


def test_an_example_shows_the_order_in_another_layout_and_scores_nothing():
    def watch(task):
        places_m = np.array([task.world.position_m(move.prop) for move in task.moves])
        return task.progress.stages, places_m

    task, _, ((start, stop),), seen = play("copy-order", DISTURBANCES["none"], watch)
    heights_m = np.array([places_m[:, 2] for _, places_m in seen[start:stop]])
    assert (start, seen[stop][0]) == (0, 0)
    assert np.diff((heights_m > 0.04).argmax(0)).min() > 0
    assert np.abs(seen[0][1] - seen[stop][1]).max() > 0.01

    task.reset(0, VALIDATION, DISTURBANCES["no-example"])
    assert not Lockstep(task).interrupted
    np.testing.assert_allclose(watch(task)[1], seen[stop][1], atol=1e-9)
