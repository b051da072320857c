"""A wrong guess ends the episode, so that no policy can find the answer by trying each in turn."""

import numpy as np
import pytest

from kemo_ros.sim.lockstep import Lockstep
from kemo_ros.sim.task import VALIDATION, shared_task, task_names


def start(name):
    task = shared_task(name)
    task.reset(0, VALIDATION)
    return task


def put(task, prop, position_m):
    """Set a prop down, or slide a drawer with what is in it."""
    world = task.world
    if prop.endswith("drawer"):
        shift_m = (position_m - world.position_m(prop)) * (1, 0, 0)
        for piece, place in task.facts:
            if place.body == prop and world.stands_on(piece, place):
                world.place(piece, world.position_m(piece) + shift_m)
        world.data.joint(world.model.body(prop).jntadr[0]).qpos -= shift_m[0]
    else:
        world.place(prop, position_m)
    world.refresh()
    return task.score(5.0)


def make(task, move):
    spot_m = task.world.spot_m(move.onto)
    if move.raised:
        put(task, move.prop, spot_m + np.array([0.0, 0.0, 0.08]))
    return put(task, move.prop, spot_m)


def make_until(task, done):
    for move in task.moves[:done]:
        make(task, move)
    assert (task.moves_done, task.progress.done) == (done, False)
    return task.moves[done]


@pytest.mark.parametrize("name", task_names())
def test_the_right_moves_score_each_stage_once(name):
    task = start(name)
    assert task.score(0.0).stages == 0
    stages = [make(task, move).stages for move in task.moves]
    assert stages == np.cumsum([move.scored for move in task.moves]).tolist()
    assert (task.progress.success, stages[-1]) == (True, len(task.stages))


@pytest.mark.parametrize(
    ("name", "done"),
    [("swap-foods", 1), ("swap-foods", 3), ("box-refill", 2), ("plate-recall", 1), ("tapped-cup", 0)],
)
def test_every_wrong_place_ends_the_episode(name, done):
    for wrong in shared_task(name).choices:
        task = start(name)
        move = make_until(task, done)
        if wrong.body != move.onto.body:
            progress = put(task, move.prop, task.world.spot_m(wrong))
            assert progress.failure.startswith(f"left the {move.prop} on the {wrong.body} when")
            assert make(task, move) == progress


@pytest.mark.parametrize(
    ("name", "done", "instead"),
    [
        ("swap-foods", 2, 0),  # takes back the food that has just arrived
        ("make-sandwich", 0, 2),  # bread before sauce
        ("make-sandwich", 2, 0),  # sauce twice
        ("drawer-items", 8, 11),  # opens blue's drawer for red
        ("copy-order", 0, 1),
        ("sort-pieces", 0, 1),
    ],
)
def test_a_move_out_of_turn_ends_the_episode(name, done, instead):
    task = start(name)
    make_until(task, done)
    assert make(task, task.moves[instead]).failure.startswith(f"moved the {task.moves[instead].prop} when")


def test_only_the_green_block_may_be_uncovered():
    for lane in range(3):
        task = start("find-block")
        make_until(task, 3)
        green = abs(task.world.position_m("block1")[1] - task.world.position_m(f"cover{lane}")[1]) < 0.01
        progress = put(task, f"cover{lane}", task.world.position_m(f"coaster{lane}"))
        assert (progress.done, progress.success) == (True, green)


@pytest.mark.parametrize(
    ("lifts", "last", "failure"),
    [(2, 3, "left the piece on the mat"), (3, 0, "lifted the piece a fourth time")],
)
def test_two_lifts_or_four_are_wrong(lifts, last, failure):
    task = start("up-down-3-times")
    make_until(task, lifts)
    assert make(task, task.moves[last]).failure.startswith(failure)


@pytest.mark.parametrize(("off_m", "success"), [(0.028, True), (0.032, False)])
def test_putting_back_allows_three_centimetres_and_one_try(off_m, success):
    task = start("put-back")
    move = make_until(task, 1)
    progress = put(task, "piece", task.world.spot_m(move.onto) + np.array([0.0, off_m, 0.0]))
    assert (progress.done, progress.success) == (True, success)


def test_an_arm_may_not_point_at_the_cup_while_it_is_tapped():
    task = start("tapped-cup")
    run = Lockstep(task)
    while not task.progress.done:
        run.follow(task.world.robot.home - 0.3 * np.eye(14)[0] * (task.elapsed_s > 1.0))
    assert task.progress.failure.startswith("set off before the hand had gone")


def test_a_prop_on_its_side_ends_the_episode():
    task = start("put-back")
    task.world.data.joint(task.world.model.body("piece").jntadr[0]).qpos[3:] = (0.7, 0.7, 0.0, 0.0)
    task.world.refresh()
    assert task.score(0.0).failure.startswith("knocked the piece over")
