"""One compact policy for several instructions, and several memories from one base."""

import json
import shutil

import numpy as np
import pytest
import torch
from fakes.demonstrations import pick_and_place, write_dataset
from fakes.tiny_training import kemo, refusal
from safetensors.torch import load_file

from kemo_ros.data.dataset import Dataset
from kemo_ros.policy.compact.instruction import instruction_features
from kemo_ros.runtime.bundle import MANIFEST, WEIGHTS, Bundle, shipped_model
from kemo_ros.training import compact
from kemo_ros.training.samples import Samples


@pytest.fixture
def exported(monkeypatch):
    """Each run's policy and manifest fields, in place of the slow export."""
    runs = []
    monkeypatch.setattr(compact, "export_bundle", lambda policy, *_, **fields: runs.append((policy, fields)))
    return runs


@pytest.fixture(scope="module")
def opposites(tmp_path_factory):
    """Two datasets that look the same, in which only the instruction tells which way the arm is sent."""
    root, joints = tmp_path_factory.mktemp("opposites"), pick_and_place()[0][::10]
    for word, offset in (("raise", 0.2), ("lower", -0.2)):
        black = lambda *_: np.zeros((64, 64, 3), np.uint8)  # noqa: E731
        write_dataset(root / word, [(joints, joints + offset)], task=f"{word} the arm", images=black)
    (root / "quick.yaml").write_text(
        "format_version: 1\nchunk_s: 0.1\ncompact_width: 128\nschedule: {warmup_steps: 5}"
    )
    return root


def test_the_policy_learns_what_each_instruction_means(opposites, exported, tmp_path):
    flags = ("--config", opposites / "quick.yaml", "--encoder", shipped_model(), "--memory", "none")
    flags += ("--steps", 40, "--batch-size", 16, "--logs", "none", "--out", tmp_path / "model")
    assert kemo("train", opposites / "raise", opposites / "lower", *flags) == 0
    ((policy, fields),) = exported
    assert fields["known_instructions"] == ("lower the arm", "raise the arm")
    told = torch.tensor(np.array([instruction_features(text) for text in fields["known_instructions"]]))
    with torch.no_grad():
        tokens = policy.encoder(torch.zeros(2, 96, 96, 3))[:, None]
        planned = policy.plan(tokens, torch.zeros(2, 7), {}, torch.zeros(2, 3, 7), instruction=told)
    lowered, raised = planned["actions"]
    assert lowered[:, :6].mean() < -0.5 < 0.5 < raised[:, :6].mean()


def test_memories_start_from_one_base_and_share_its_tokens(tiny, exported, tmp_path):
    flags = ("--base", tiny.model, "--cache", tmp_path / "cache", "--steps", 1, "--batch-size", 2)
    for name in ("auto", "uniform"):
        assert kemo("train", tiny.demos, "--config", name, *flags, "--out", tmp_path / name) == 0
    assert len(list(tmp_path.glob("cache/tokens-*/"))) == 1
    base = load_file(tiny.model / WEIGHTS)
    for policy, fields in exported:
        assert fields["normalisation"] == Bundle.load(tiny.model).manifest.normalisation
        torch.testing.assert_close(
            policy.from_images.weight, base["from_images.weight"].float(), atol=2e-3, rtol=0
        )
    assert len(exported[0][1]["memory"].method().poses.centre) == 14


def test_a_base_for_another_robot_is_refused(opposites, tmp_path, capsys):
    line = refusal(
        capsys, "train", opposites / "raise", "--base", shipped_model(), "--out", tmp_path / "model"
    )
    assert "has joints ('left_joint1'" in line


def edited_copy(model, folder, edit):
    shutil.copytree(model, folder)
    manifest = json.loads((folder / MANIFEST).read_text())
    edit(manifest)
    (folder / MANIFEST).write_text(json.dumps(manifest))
    return folder


def test_a_base_in_other_units_is_refused(tiny, tmp_path, capsys):
    base = edited_copy(tiny.model, tmp_path / "base", lambda it: it.update(units=["deg"] * 14))
    line = refusal(capsys, "train", tiny.demos, "--base", base, "--out", tmp_path / "model")
    assert "has units ('deg'" in line


def test_a_joint_that_the_base_never_moved_is_named(tiny, tmp_path, caplog):
    def hold_the_first(manifest):
        manifest["normalisation"]["held"][0] = True

    for base in (tiny.model, edited_copy(tiny.model, tmp_path / "base", hold_the_first)):
        compact._adopt_base(base, Samples([Dataset(tiny.demos)], 0.8, 0.2))
    assert [message.partition(",")[0] for message in caplog.messages] == ["the base never moved left_joint1"]


def test_a_training_file_may_name_its_base_from_home(opposites, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("HOME", str(shipped_model().parent))
    (tmp_path / "training.yaml").write_text("format_version: 1\nbase: ~/auto\n")
    flags = ("--config", tmp_path / "training.yaml", "--out", tmp_path / "model")
    assert f"{shipped_model()}: has joints" in refusal(capsys, "train", opposites / "raise", *flags)
