"""What every task must offer: an expert that finishes, and moments that only memory tells apart."""

import dataclasses
import functools
import itertools

import numpy as np
import pytest

from kemo_ros.errors import KemoError
from kemo_ros.sim.lockstep import play_expert
from kemo_ros.sim.render import Poses
from kemo_ros.sim.task import PAPER_TASKS, VALIDATION, find_task, select_tasks, shared_task, task_names

# Pairs of (seed of the hidden facts, moves done), in one layout. Each looks the same but goes on differently.
TWINS = {
    "cover-blocks": [((0, 1), (0, 5)), ((0, 2), (0, 4))],
    "swap-foods": [((0, 2), (2, 2))],
    "find-block": [((0, 3), (2, 3))],
    "box-refill": [((0, 2), (2, 2))],
    "make-sandwich": [((0, 0), (0, 2)), ((0, 3), (0, 5))],
    "drawer-items": [((0, 8), (2, 8)), ((2, 0), (2, 2))],
    "up-down-3-times": [((0, lifts), (0, 3)) for lifts in range(3)],
    "put-back": [((0, 1), (1, 1))],
    "plate-recall": [((0, 1), (2, 1))],
    "tapped-cup": [((0, 0), (2, 0))],
    "copy-order": [((0, 0), (2, 0))],
}


@dataclasses.dataclass
class Pause:
    """The last moment before a move at which the arms were home, and what they then did."""

    joints: np.ndarray
    poses: Poses
    grips_m: list  # where a gripper next closed, and then opened


@functools.cache
def play(name, hidden_seed=0):
    task, pauses, strokes, closed = shared_task(name), {}, [], [False, False]
    world, home = task.world, task.world.robot.home
    steps = 0
    for step in play_expert(task, 0, VALIDATION, shoves=False, hidden_seed=hidden_seed):
        steps += 1
        if np.abs(step.joints - home).max() < 0.06:
            pauses[task.moves_done] = (step.joints, world.poses(), len(strokes))
        for arm in range(2):
            if closed[arm] != (step.action[7 * arm + 6] < 0.5):
                closed[arm] = not closed[arm]
                strokes.append((arm, world.tool_m(arm)))
    grips_m = [tool_m for _, tool_m in strokes]
    pauses = {
        done: Pause(joints, poses, grips_m[at : at + 2]) for done, (joints, poses, at) in pauses.items()
    }
    return task.progress, steps / 30, {arm for arm, _ in strokes}, pauses


def changed_cells(name, first, second):
    """Of all three cameras, in cells that are coarser than the millimetres of aiming error.

    Both have the first's arms: joints are compared apart, and their jitter shakes the wrist cameras.
    """
    world = shared_task(name).world
    props = (world.model.geom_bodyid > world.model.body("right_gripper_twin").id)[:, None]
    swapped = dataclasses.replace(
        first.poses,
        geom_xpos=np.where(props, second.poses.geom_xpos, first.poses.geom_xpos),
        geom_xmat=np.where(props, second.poses.geom_xmat, first.poses.geom_xmat),
    )
    images = np.array([world.render(first.poses), world.render(swapped)], float)
    cells = images.reshape(2, 3, 12, 16, 12, 16, 3).mean((3, 5))
    return np.count_nonzero(np.abs(cells[0] - cells[1]).max(-1) > 40)


@pytest.mark.parametrize("name", task_names())
def test_the_expert_finishes_with_both_arms(name):
    progress, duration_s, arms, _ = play(name)
    assert (progress.success, progress.stages) == (True, len(find_task(name).stages))
    # Tapped Cup has one move, by the arm on the cup's side.
    assert (arms | play(name, 2)[2] if name == "tapped-cup" else arms) == {0, 1}
    assert duration_s < 0.55 * find_task(name).time_limit_s or find_task(name).has_example
    assert 28 <= duration_s <= 95 or name not in PAPER_TASKS


@pytest.mark.parametrize("name", sorted(set(task_names()) - {"sort-pieces"}))
def test_images_and_joints_do_not_tell_what_comes_next(name):
    for twins in TWINS[name]:
        first, second = (play(name, hidden_seed)[3][done] for hidden_seed, done in twins)
        assert np.abs(first.joints - second.joints).max() < 0.1
        assert changed_cells(name, first, second) == 0
        assert np.linalg.norm(np.subtract(first.grips_m, second.grips_m), axis=1).max() > 0.06
    assert find_task(name).recall_move in {done for twins in TWINS[name] for _, done in twins}


def test_sorting_shows_its_stage_in_every_pause():
    """It is also the control for the test above: moving one piece does show in these cells."""
    pauses = play("sort-pieces")[3]
    assert sorted(pauses) == [0, 1, 2, 3, 4]
    assert all(changed_cells("sort-pieces", *pair) for pair in itertools.combinations(pauses.values(), 2))


@pytest.mark.parametrize(
    ("name", "plans"),
    [
        ("swap-foods", 4),
        ("find-block", 6),
        ("box-refill", 6),
        ("drawer-items", 6),
        ("plate-recall", 4),
        ("tapped-cup", 4),
        ("copy-order", 6),
    ],
)
def test_every_hidden_fact_occurs(name, plans):
    task, seen = shared_task(name), set()
    for seed in range(50):
        task.reset(seed, VALIDATION)
        seen.add(tuple(task.moves))
    assert len(seen) == plans


def test_instructions_differ_and_groups_expand():
    assert len({find_task(name).instruction for name in task_names()}) == len(task_names())
    assert select_tasks(["find-block", "paper"]) == ["find-block", PAPER_TASKS[0], *PAPER_TASKS[2:]]
    assert select_tasks(["all"]) == task_names()
    with pytest.raises(KemoError, match="did you mean 'paper'"):
        select_tasks(["papers"])
