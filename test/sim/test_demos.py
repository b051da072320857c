import numpy as np
import pytest

from kemo_ros.data.dataset import Dataset
from kemo_ros.data.frames import Frames
from kemo_ros.errors import FileError, KemoError
from kemo_ros.robot import Robot
from kemo_ros.sim import demos
from kemo_ros.sim.lockstep import play_expert
from kemo_ros.sim.task import DEMONSTRATION


def test_demonstrations_filmed_in_parallel_hold_what_the_expert_did(tmp_path, task):
    frames = demos.record_demos("cover-blocks", tmp_path / "demos", episodes=2, seed=0, workers=2)
    dataset = Dataset(tmp_path / "demos")
    assert (len(dataset.episodes), sum(episode.length for episode in dataset.episodes)) == (2, frames)
    assert dataset.identities == Robot.load().identities
    first, second = dataset.episodes
    assert first.instruction == second.instruction == task.instruction
    assert not np.array_equal(dataset.joints(first), dataset.joints(second))

    steps, poses = zip(
        *((it, task.world.poses()) for it in play_expert(task, 0, DEMONSTRATION, shoves=True)), strict=True
    )
    np.testing.assert_allclose(dataset.actions(first), [step.action for step in steps], atol=1e-6)
    assert dataset.perturbed(first).tolist() == [step.perturbed for step in steps]
    with Frames(dataset, first) as filmed:
        for index in (0, len(steps) // 2, len(steps) - 1):
            assert np.abs(np.array(filmed.raw(index), int) - task.world.render(poses[index])).mean() < 3


def test_an_expert_that_fails_leaves_no_dataset(tmp_path, monkeypatch):
    def give_up(task, scene, split, shoves):
        task.reset(scene, split)
        return []

    monkeypatch.setattr(demos, "play_expert", give_up)
    with pytest.raises(KemoError, match="the expert failed 5 scenes in a row"):
        demos.record_demos("cover-blocks", tmp_path / "demos", episodes=1, seed=0)
    assert not any(tmp_path.iterdir())


def test_a_folder_in_use_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileError, match="already exists"):
        demos.record_demos("cover-blocks", tmp_path, episodes=1, seed=0)
