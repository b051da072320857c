import shutil

import numpy as np
import pytest
import torch
from fakes.tiny_training import kemo, refusal
from safetensors.torch import load_file

from kemo_ros.data.dataset import Dataset
from kemo_ros.files import resumable
from kemo_ros.runtime.bundle import WEIGHTS, Bundle
from kemo_ros.runtime.detection import Detection
from kemo_ros.training import optimise


@pytest.fixture
def seen(tiny):
    """The episode's keyframes, and every training sample traced back to its frame."""
    dataset, manifest = Dataset(tiny.demos), Bundle.load(tiny.model).manifest
    joints, actions = dataset.joints(dataset.episodes[0]), dataset.actions(dataset.episodes[0])
    detector = Detection(manifest.detector, 30, manifest.joints, None).detector(None)
    events = [detector.push(row, frame) for frame, row in enumerate(joints)]
    batches = {name: np.array([batch[name].numpy() for batch in tiny.batches]) for name in tiny.batches[0]}
    gaps = np.abs(batches["joints"][:, :, None] - manifest.normalisation.joints(joints)).max(-1)
    assert gaps.min(-1).max() == 0
    keyframes = [event for event in events if event and event.accepted]
    traced = {"frames": gaps.argmin(-1), "unique": (gaps == 0).sum(-1) == 1}
    return {**batches, **traced, "keyframes": keyframes, "recorded": (joints, actions)}


def test_a_sample_sees_only_keyframes_confirmed_by_then(seen):
    confirmed = np.array([event.confirmed_step for event in seen["keyframes"]])
    frames, recalled = seen["frames"][..., None], seen["mask"].sum(-1)
    known, delivered = (confirmed <= frames).sum(-1), (confirmed + 9 <= frames).sum(-1)
    assert recalled.max() >= 6
    assert (recalled <= known).all()
    assert (recalled >= delivered).all()
    assert (recalled < known).any(), "some keyframes should still be on their way"


def test_samples_near_a_keyframe_count_eight_times(seen):
    steps = np.array([event.step for event in seen["keyframes"]])
    weights = np.where(np.abs(seen["frames"][..., None] - steps).min(-1) <= 3, 8.0, 1.0)
    assert set(weights.flat) == {1, 8}
    np.testing.assert_allclose(seen["shares"], weights / weights.sum(1, keepdims=True), rtol=1e-5)


def test_targets_are_the_actions_that_followed(tiny, seen):
    moved = seen["unique"]  # joints cannot tell the frames of a standstill apart
    (joints, actions), frames = seen["recorded"], seen["frames"][moved]
    assert moved.mean() > 0.9
    normalisation = Bundle.load(tiny.model).manifest.normalisation
    targets = normalisation.positions(seen["actions"][moved], joints[frames])
    held = np.concatenate([actions, np.repeat(actions[-1:], 24, 0)])
    np.testing.assert_allclose(targets, [held[frame : frame + 24] for frame in frames], atol=1e-5)


def test_interrupted_training_resumes_to_the_same_weights(tiny, tmp_path, monkeypatch):
    def save_then_interrupt(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    save, command = optimise.save, ("train", tiny.demos, "--out", tmp_path, "--config", tiny.config)
    with monkeypatch.context() as patch:
        patch.setattr(optimise, "_CHECKPOINT_EVERY_S", -1.0)
        patch.setattr(optimise, "save", save_then_interrupt)
        # After each of the encoder's two steps, and after the policy's first.
        assert [kemo(*command) for _ in range(3)] == [130] * 3
    assert not (tmp_path / WEIGHTS).exists()
    assert kemo(*command) == 0
    torch.testing.assert_close(load_file(tmp_path / WEIGHTS), load_file(tiny.model / WEIGHTS), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("change", "cause"),
    [(("--steps", 5), "schedule.steps 4, not 5"), (("--memory", "none"), "memory.name kemo, not none")],
)
def test_resuming_with_other_settings_is_refused(tiny, capsys, change, cause):
    line = refusal(capsys, "train", tiny.demos, "--out", tiny.model, "--config", tiny.config, *change)
    assert str(tiny.model) in line
    assert cause in line
    Bundle.load(tiny.model)


def test_a_folder_of_other_files_is_left_alone(tiny, tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    assert "already exists" in refusal(capsys, "train", tiny.demos, "--out", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_model_whose_checkpoint_was_deleted_is_not_overwritten(tiny, tmp_path, capsys):
    out = shutil.copytree(tiny.model, tmp_path / "model")
    for checkpoint in out.glob("training/*.safetensors"):
        checkpoint.unlink()
    flags = ("--out", out, "--config", tiny.config, "--memory", "none")
    assert "holds a finished run" in refusal(capsys, "train", tiny.demos, *flags)
    assert Bundle.load(out).fingerprint == Bundle.load(tiny.model).fingerprint


def test_two_trainings_cannot_share_a_folder(tiny, tmp_path, capsys):
    with resumable(tmp_path, "training"):
        assert "another process" in refusal(capsys, "train", tiny.demos, "--out", tmp_path)


def test_an_encoder_that_is_not_one_is_refused(tiny, tmp_path, capsys):
    command = ("train", tiny.demos, "--out", tmp_path / "out", "--encoder", tmp_path)
    assert f"{tmp_path / WEIGHTS}: is missing" in refusal(capsys, *command)
    shutil.copy(tiny.config, tmp_path / WEIGHTS)
    assert "does not hold a compact encoder" in refusal(capsys, *command)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("schedule: {step: 5}", "schedule: unknown key 'step'; did you mean 'steps'?"),
        ("memory: {name: kemo, settings: {slot: 4}}", "unknown key 'slot'; did you mean 'slots'?"),
        ("memory: {name: kemp}", "unknown memory 'kemp'; did you mean 'kemo'?"),
        ("memory: none", "memory: expected 'key: value' entries, with the keys name, settings"),
        ("chunk_s: 0.8\nreplan_s: 0.5", "at most half of chunk_s"),
    ],
)
def test_a_mistake_in_the_training_file_is_named(tmp_path, capsys, text, cause):
    config = tmp_path / "training.yaml"
    config.write_text(f"format_version: 1\n{text}\n")
    line = refusal(capsys, "train", tmp_path, "--out", tmp_path / "out", "--config", config)
    assert line.startswith(f"kemo: {config}: ")
    assert cause in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("flag", "value", "meant"), [("--memory", "non", "none"), ("--policy", "compct", "compact")]
)
def test_a_mistyped_flag_gets_the_nearest_name(tmp_path, capsys, flag, value, meant):
    line = refusal(capsys, "train", tmp_path, "--out", tmp_path, flag, value)
    assert line.startswith(f"kemo: {flag}: ")
    assert line.endswith(f"did you mean '{meant}'?")
