import itertools

import numpy as np
import pyarrow as pa
import pytest
from fakes.demonstrations import auto_keyframes, unnamed

from kemo_ros.evaluation.accuracy import Accuracy, Recording, lasting_changes, match, simulate, timer
from kemo_ros.events.detector import Event
from kemo_ros.robot import Robot
from kemo_ros.sim.task import VALIDATION, find_task


@pytest.mark.parametrize("seed", range(20))
def test_matching_equals_an_exhaustive_search(seed):
    truth, steps = np.sort(np.random.default_rng(seed).integers(0, 25, (2, 5)))
    most = max(np.sum(np.abs(truth - order) <= 2) for order in itertools.permutations(steps))
    assert len(match(truth, steps, 2)) == most


def test_the_figures_of_a_small_case():
    recording = Recording(np.zeros((100, 1)), np.zeros((100, 1)), np.array([20, 22, 80]))
    found = [Event(step, step + 2, 1, 0, True, "", step) for step in (21, 50, 86)]
    assert Accuracy.of([recording], [found], 10) == Accuracy(3, 1 / 3, 1, 0.2, 0.3)
    assert [event.step for event in timer(100, 2)] == [25, 75]
    assert recording.select(np.r_[0:21, [20] * 10, 21:100]).truth.tolist() == [20, 32, 90]
    assert lasting_changes(np.array([0, 1, 0, 1, 1, 1, 0, 1, 1, 0], bool), 2) == [3, 9]


def test_every_simulated_grasp_and_release_gets_exactly_one_keyframe():
    recording = simulate(find_task("cover-blocks")(Robot.load()), 0, VALIDATION, shoves=False)
    (steps,) = auto_keyframes([recording.joints], Robot.load().joint_names)
    assert len(steps) == len(recording.truth) == len(match(recording.truth, steps, 15)) == 12


def test_aloha_grasps_are_found_with_no_names(shared_data):
    path = next(shared_data.glob("aloha-sim-transfer-cube/joints-50-episodes/*.arrow"))
    table = pa.ipc.open_stream(path).read_all().slice(0, 25 * 400)
    states, actions = (
        np.reshape(table[key].to_pylist(), (25, 400, 14)) for key in ("observation.state", "action")
    )
    found = auto_keyframes(list(states), unnamed(14), 50, list(actions))
    grasps = [
        np.nonzero(np.diff((commands[:, [6, 13]] < 0.5).astype(int), axis=0) > 0)[0] + 1
        for commands in actions
    ]
    assert sum(len(match(*pair, 25)) for pair in zip(grasps, found, strict=True)) >= 0.95 * sum(
        map(len, grasps)
    )
    assert sum(map(len, found)) <= 3 * sum(map(len, grasps))
