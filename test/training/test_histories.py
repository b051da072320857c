"""A frame's tokens are its number, so a batch shows which frames its memory holds."""

from types import SimpleNamespace

import numpy as np
import pytest
from fakes.demonstrations import pick_and_place, write_dataset

from kemo_ros.data.dataset import Dataset
from kemo_ros.events.detector import Event
from kemo_ros.memory.method import MemoryChoice
from kemo_ros.training.draw import Draw
from kemo_ros.training.histories import Histories, fitted_memory, memory_frames
from kemo_ros.training.samples import Samples

EVENTS = [Event(step, step + 4, 1.0, 0.0, True, "", step) for step in range(20, 300, 31)]


class Tokens:
    shape = (1, 4, 2)

    def __init__(self, frames):
        self._frames = set(frames)

    def __getitem__(self, frame):
        assert frame in self._frames
        return np.full(self.shape, frame, np.float16)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    root = tmp_path_factory.mktemp("demos") / "demos"
    write_dataset(
        root, [pick_and_place(0), pick_and_place(1)], images=lambda *_: np.zeros((64, 64, 3), np.uint8)
    )
    return Samples([Dataset(root)], 0.5, 0.1)


def trained_on(samples, folder, name, delay_s=0.0, **settings):
    keyframes, frames = [EVENTS] * 2, np.arange(600)
    method = fitted_memory(MemoryChoice(name=name, settings=settings), samples, keyframes).method()
    tokens = Tokens(memory_frames(samples, keyframes, method))
    histories = Histories(samples, keyframes, tokens, method, delay_s, folder / "memory")
    return SimpleNamespace(method=method, **histories.batch(frames, Draw((0,), range(len(frames)))))


@pytest.mark.parametrize(
    ("name", "settings"),
    [("none", {}), ("uniform", {}), ("recent", {}), ("kemo", {}), ("auto", {"slots": 6, "mishap_chance": 0})],
)
def test_training_sees_what_the_writer_held_at_that_step(samples, tmp_path, name, settings):
    batch = trained_on(samples, tmp_path, name, **settings)
    for frame, joints in enumerate(samples.joints):
        if (step := frame % 300) == 0:
            writer = batch.method.writer(lambda frame: np.full(Tokens.shape, frame, np.float32), 1, 2)
        if batch.method.wants_step(step, 30):
            writer.observe(step, frame, joints)
        if step in [event.confirmed_step for event in EVENTS]:
            writer.add(step - 4, frame - 4, samples.joints[frame - 4])
        assert batch.memory.keys() - {"coming"} == writer.recall.arrays.keys()  # which only a loss reads
        for key, array in writer.recall.arrays.items():
            assert np.array_equal(batch.memory[key][frame], array.astype(np.float16))


def test_flawed_histories_hold_nothing_from_the_future_or_another_episode(samples, tmp_path):
    batch = trained_on(samples, tmp_path, "auto", delay_s=0.3, mishap_chance=0.3)
    held = np.ma.array(batch.memory["bank"][:, 0, :, 0, 0], mask=batch.memory["mask"] == 0)
    frames = np.arange(600)[:, None]
    assert ((frames // 300 * 300 <= held) & (held <= frames)).all()
    assert len({tuple(row) for row in batch.keyframes[290:300]}) > 2
    assert not batch.memory["mask"][0].any()  # the opening frame is still on its way
