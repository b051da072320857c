import numpy as np

from kemo_ros.sim.survey import survey
from kemo_ros.sim.task import PRETRAINING, shared_task


def test_a_fact_is_true_only_while_its_colour_shows():
    (scenes,), task, rng = (
        survey(["find-block"], range(1), 96),
        shared_task("find-block"),
        np.random.default_rng(0),
    )
    task.reset(0, PRETRAINING)
    lane = int(task.moves[-1].prop[-1])
    views = [scenes.draw(rng) for _ in range(60)]
    green_px = np.array([(it.images[0, ..., 1] > 2.5 * it.images[0, ..., 0]).sum() for it in views])
    facts = np.array([it.facts[0].reshape(3, 3)[1] for it in views])
    assert not np.delete(facts, lane, axis=1).any()
    assert set(facts[green_px > 10, lane]) == {True}
    assert set(facts[green_px == 0, lane]) == {False}
    assert (np.isnan([it.places[4, 0] for it in views]) != facts[:, lane]).all()
