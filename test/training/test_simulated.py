import numpy as np
import pytest
import torch

from kemo_ros.data.dataset import Dataset
from kemo_ros.data.frames import Frames
from kemo_ros.errors import FileError
from kemo_ros.sim.demos import record_demos
from kemo_ros.training import simulated
from kemo_ros.training.batches import forked, nested, prefetch_flat
from kemo_ros.training.draw import Draw
from kemo_ros.training.frame_cache import FrameCache
from kemo_ros.training.samples import Recordings

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("demos")


@pytest.fixture(scope="module")
def drawn(cache):
    return simulated.SimulatedDataset(["tapped-cup"], 1, cache)


def test_it_holds_what_kemo_demos_films(drawn, tmp_path):
    record_demos(["tapped-cup"], tmp_path / "demos", episodes=1, seed=0)
    filmed = Dataset(tmp_path / "demos")
    (ours,), (theirs,) = drawn.episodes, filmed.episodes
    assert (ours.instruction, drawn.cameras) == (theirs.instruction, filmed.cameras)
    for column in ("joints", "actions", "perturbed"):
        np.testing.assert_array_equal(getattr(drawn, column)(ours), getattr(filmed, column)(theirs))
    with Frames(drawn, ours) as painted, Frames(filmed, theirs) as decoded:
        for index in range(0, ours.length, 20):  # the hand comes and goes among these
            apart = np.abs(np.array(painted.raw(index), int) - decoded.raw(index))
            assert apart.mean() < 3
            assert (apart > 60).mean() < 0.01


def test_the_runs_are_played_once(drawn, cache, monkeypatch):
    monkeypatch.setattr(simulated.demos, "play_expert", None)
    assert simulated.SimulatedDataset(["tapped-cup"], 1, cache).episodes == drawn.episodes


def test_forks_fill_the_cache_that_threads_do(drawn, tmp_path):
    samples = Recordings([drawn], 0.1)
    by_threads, by_forks = (
        FrameCache(tmp_path / f"by{forks}", samples, samples.all_frames, 200, lambda it: it[:, :, ::9], forks)
        for forks in (0, 2)
    )
    np.testing.assert_array_equal(by_forks[samples.all_frames], by_threads[samples.all_frames])


def test_forks_give_each_draws_arrays_in_order():
    def batch_of(draw):
        return {"noise": draw.normal(3), "memory": {"bank": draw.integers(9, 2)}, "instructions": ["a", "b"]}

    def draws():
        return [Draw((0, step), range(2)) for step in range(7)]

    for flat, draw in zip(prefetch_flat(batch_of, draws(), 2), draws(), strict=True):
        expected = batch_of(draw)
        assert torch.equal(nested(flat)["noise"], torch.from_numpy(expected["noise"]))
        assert torch.equal(nested(flat)["memory"]["bank"], torch.from_numpy(expected["memory"]["bank"]))


def test_a_forks_error_keeps_its_one_line():
    def damaged(name):
        raise FileError(name, "is damaged")

    with pytest.raises(FileError, match=r"^clip: is damaged$"):
        list(forked(damaged, ["clip"], 1))
