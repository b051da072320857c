"""A frame here is its own tokens, and the work happens at six spots on a table, which joint 0 is low over."""

import numpy as np
import pytest

from kemo_ros.memory.auto.method import Auto
from kemo_ros.memory.method import Arrival, MemoryChoice

SPOTS = np.array([(0, across, along) for across in (0, 0.5, 1) for along in (0, 1)])
HOME = np.array([1, 0.5, 0.5])


def fitted(keyframes=12, episodes=20, **settings):
    rng, steps = np.random.default_rng(0), 40 * np.arange(keyframes) + 20
    joints = []
    for _ in range(episodes):
        poses = np.tile(HOME, (2 * keyframes + 1, 1))
        poses[1::2] = SPOTS[np.arange(keyframes) % 6] + rng.normal(0, 0.02, (keyframes, 3))
        joints.append(
            np.array([np.interp(np.arange(40 * keyframes) / 20, range(len(poses)), q) for q in poses.T]).T
        )
    method = Auto(**settings).fitted(["lift", "across", "along"], joints, [steps] * episodes)
    return MemoryChoice(name="auto", settings=method.model_dump(mode="json")).method()


class Run:
    def __init__(self, method):
        self.writer, self.step, self.rng = method.writer(np.asarray, 2, 8), 0, np.random.default_rng(1)
        self.writer.observe(0, self.look(), HOME)

    def look(self):
        return self.rng.normal(size=(2, 4, 8))

    def event(self, pose, look=None):
        self.step += 30
        seen = self.look() if look is None else look + 0.02 * self.look()
        self.writer.add(self.step, seen, pose + self.rng.normal(0, 0.01, 3))
        return self.step

    @property
    def counts(self):
        recall = self.writer.recall
        return dict(zip(recall.keyframe_ids, recall.arrays["counts"].tolist(), strict=False))


@pytest.mark.parametrize(("keyframes", "slots"), [(4, 24), (31, 48), (400, 256)])
def test_it_sizes_itself(keyframes, slots):
    assert fitted(keyframes, episodes=2).slots == slots


def test_the_opening_and_early_evidence_outlast_an_hour_of_work():
    run = Run(fitted())
    shapes = {name: array.shape for name, array in run.writer.recall.arrays.items()}
    steps = [run.event(SPOTS[number % 6]) for number in range(1800)]
    recall = run.writer.recall
    assert recall.keyframe_ids[:8] == (0, *steps[:7])
    assert recall.keyframe_ids[-8:] == tuple(steps[-8:])
    assert {name: array.shape for name, array in recall.arrays.items()} == shapes


def test_a_grasp_retried_a_hundred_times_evicts_nothing_else():
    run = Run(fitted())
    before = [run.event(SPOTS[number % 6]) for number in range(11)]
    closed, opened = run.look(), run.look()
    for _ in range(100):
        run.event(SPOTS[5], closed)
        run.event(SPOTS[5], opened)
    assert {0, *before} <= set(run.counts)
    assert sum(run.counts.values()) == 1 + 11 + 200


def test_a_thrice_repeated_action_still_counts_three_once_folded():
    run = Run(fitted())
    for number in range(10):
        run.event(SPOTS[number % 5])
    look = run.look()
    thrice = [run.event(SPOTS[5], look) for _ in range(3)]
    assert [run.counts[step] for step in thrice] == [1, 1, 1]
    for number in range(12):
        run.event(SPOTS[number % 5])
    assert [run.counts.get(step) for step in thrice] == [3, None, None]


def test_events_in_the_air_are_no_part_of_the_work():
    run = Run(fitted())
    run.event(SPOTS[0])
    before = run.writer.recall
    for _ in range(200):
        run.event(run.rng.uniform((0.5, 0, 0), 1))
    assert run.writer.recall is before


def test_with_few_demonstrations_no_pose_is_judged_unrelated():
    run = Run(fitted(episodes=3))
    assert run.event(HOME) in run.counts


def test_training_histories_have_missed_extra_and_late_keyframes_but_none_from_the_future():
    clean, rng = [Arrival(step, step + 2) for step in range(50, 3000, 100)], np.random.default_rng(0)
    histories = Auto().histories(clean, np.arange(0, 3000, 3), 30, rng)
    assert clean in histories
    missed = extra = late = 0
    for history in histories:
        known = dict(history)
        assert list(known) == sorted(known)
        assert list(known.values()) == sorted(known.values())
        assert all(known[step] >= max(step, dict(clean).get(step, 0)) for step in known)
        missed += len(dict(clean).keys() - known)
        extra += len(known.keys() - dict(clean))
        late += sum(known.get(step, 0) > on_time for step, on_time in clean)
    assert min(missed, extra, late) > 5
