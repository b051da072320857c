import pytest

from kemo_ros.sim.task import Progress

RIGHT_ORDER = [(0, "block"), (1, "block"), (2, "block"), (2, "coaster"), (1, "coaster"), (0, "coaster")]


def put(task, lane, onto, offset_m=(0, 0, 0)):
    task.world.place(f"cover{lane}", task.world.position_m(f"{onto}{lane}") + offset_m)
    task.world.refresh()
    return task.score(0.0)


def test_the_right_order_scores_each_stage(task):
    assert task.score(0.0) == Progress()
    assert [put(task, *move).stages for move in RIGHT_ORDER] == [1, 2, 3, 4, 5, 6]
    assert task.progress == Progress(6, "", True)


@pytest.mark.parametrize(
    ("done", "move", "failure"),
    [
        (0, (2, "block"), "moved the right cover when 'cover left' was due"),
        (1, (0, "coaster"), "moved the left cover when 'cover middle' was due"),
        (3, (0, "coaster"), "moved the left cover when 'uncover right' was due"),
        (4, (2, "block"), "moved the right cover when 'uncover middle' was due"),
    ],
)
def test_the_wrong_order_ends_the_episode(task, done, move, failure):
    for step in RIGHT_ORDER[:done]:
        put(task, *step)
    assert put(task, *move) == Progress(done, failure)
    assert put(task, *RIGHT_ORDER[done]) == Progress(done, failure)


@pytest.mark.parametrize("offset_m", [(0.04, 0, 0), (0, 0, 0.028)])
def test_a_cover_beside_or_on_top_of_its_block_does_not_count(task, offset_m):
    assert put(task, 0, "block", offset_m) == Progress()


def test_time_runs_out(task):
    assert not task.score(74.9).done
    assert task.score(75.0) == Progress(0, "ran out of time at 'cover left'", timed_out=True)
