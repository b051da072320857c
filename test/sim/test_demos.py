import numpy as np
import pytest

from kemo_ros.cli.main import main
from kemo_ros.data.dataset import Dataset
from kemo_ros.data.frames import Frames
from kemo_ros.errors import FileError, KemoError
from kemo_ros.robot import Robot
from kemo_ros.sim import demos
from kemo_ros.sim.disturbance import UNDISTURBED, training_disturbance
from kemo_ros.sim.lockstep import play_expert
from kemo_ros.sim.task import DEMONSTRATION, EVALUATION, find_task, shared_task

NAMES = ["tapped-cup", "put-back"]


def test_demonstrations_filmed_in_parallel_hold_what_the_expert_did(tmp_path):
    frames = demos.record_demos(NAMES, tmp_path / "demos", episodes=2, seed=0, disturbed=False, workers=2)
    dataset = Dataset(tmp_path / "demos")
    assert (len(dataset.episodes), sum(episode.length for episode in dataset.episodes)) == (4, frames)
    assert dataset.identities == Robot.load().identities
    assert [it.instruction for it in dataset.episodes] == 2 * [find_task(name).instruction for name in NAMES]
    task, (first, second) = shared_task("tapped-cup"), dataset.episodes[::2]
    assert not np.array_equal(dataset.joints(first), dataset.joints(second))

    steps, poses = zip(
        *((it, task.world.poses()) for it in play_expert(task, 0, DEMONSTRATION, shoves=True)), strict=True
    )
    np.testing.assert_allclose(dataset.actions(first), [step.action for step in steps], atol=1e-6)
    assert dataset.perturbed(first).tolist() == [step.perturbed for step in steps]
    with Frames(dataset, first) as filmed:
        for index in (0, 50, len(steps) // 2, len(steps) - 1):
            assert np.abs(np.array(filmed.raw(index), int) - task.world.render(poses[index])).mean() < 3


def test_an_expert_that_fails_leaves_no_dataset(tmp_path, monkeypatch):
    def give_up(task, scene, split, shoves, disturbance):
        task.reset(scene, split)
        return []

    monkeypatch.setattr(demos, "play_expert", give_up)
    with pytest.raises(KemoError, match="the expert failed 5 scenes in a row"):
        demos.record_demos(["cover-blocks"], tmp_path / "demos", episodes=1, seed=0)
    assert not any(tmp_path.iterdir())


def test_a_folder_in_use_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileError, match="already exists"):
        demos.record_demos(["cover-blocks"], tmp_path, episodes=1, seed=0)


def test_some_demonstrations_show_a_failed_grasp_and_its_retry(tmp_path):
    drawn = [training_disturbance(DEMONSTRATION, scene) for scene in range(0, 2000, 5)]
    assert np.mean([it == UNDISTURBED for it in drawn]) == pytest.approx(0.7, abs=0.06)
    assert np.mean([it.failed_grasp for it in drawn]) == pytest.approx(0.15, abs=0.05)
    seed = next(seed for seed, it in enumerate(drawn) if it.failed_grasp)
    demos.record_demos(["tapped-cup"], tmp_path / "demos", episodes=1, seed=seed)
    dataset = Dataset(tmp_path / "demos")
    closed = dataset.actions(dataset.episodes[0])[:, [6, 13]].min(1) < 0.4
    assert np.count_nonzero(np.diff(closed.astype(int)) > 0) == 2


def test_an_example_is_recorded_alone_and_is_never_imitated(tmp_path, capsys):
    flags = ["demos", "--examples", "--episodes", "1", "--seed", "3", "--out", str(tmp_path / "example")]
    assert main(flags) == 2
    assert "'cover-blocks' has no example" in capsys.readouterr().err
    assert main([*flags, "--task", "copy-order"]) == 0
    dataset, task = Dataset(tmp_path / "example"), shared_task("copy-order")
    assert dataset.perturbed(dataset.episodes[0]).all()
    task.reset(3, EVALUATION)
    closed = dataset.actions(dataset.episodes[0])[:, [6, 13]] < 0.4
    assert np.nonzero(np.diff(closed.astype(int), axis=0) > 0)[1].tolist() == [it.arm for it in task.moves]
