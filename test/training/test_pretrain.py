import json

import torch
from fakes.tiny_training import kemo, refusal
from safetensors.torch import load_file

from kemo_ros.runtime.bundle import WEIGHTS, Bundle
from kemo_ros.training import compact

SMALL = ("--task", "tapped-cup", "put-back", "--episodes", 1, "--steps", 1)


def test_training_freezes_the_pretrained_encoder(tiny, tmp_path, monkeypatch):
    encoder, exported = tmp_path / "encoder", []
    monkeypatch.setattr(compact, "export_bundle", lambda policy, *_, **__: exported.append(policy))
    assert kemo("pretrain", "--out", encoder, *SMALL) == 0
    flags = ("--encoder", encoder, "--memory", "none", "--steps", 2)
    assert kemo("train", tiny.demos, "--out", tmp_path / "model", *flags) == 0
    for name, tensor in load_file(encoder / WEIGHTS).items():
        assert torch.equal(exported[0].state_dict()[name].half(), tensor.half()), name


def test_pretraining_never_overwrites_a_model(tiny, capsys):
    assert "already exists" in refusal(capsys, "pretrain", "--out", tiny.model, *SMALL)
    Bundle.load(tiny.model)


def test_an_encoder_whose_checkpoint_was_deleted_is_not_overwritten(tmp_path, capsys):
    (tmp_path / "pretraining").mkdir()
    (tmp_path / WEIGHTS).write_text("mine")
    assert "holds a finished run" in refusal(capsys, "pretrain", "--out", tmp_path, *SMALL)
    assert (tmp_path / WEIGHTS).read_text() == "mine"


def test_each_task_is_tested_on_scenes_of_its_own(tmp_path, capsys):
    assert kemo("pretrain", "--out", tmp_path / "encoder", *SMALL, "--json") == 0
    readings = json.loads(capsys.readouterr().out)["tasks"]
    assert list(readings) == ["tapped-cup", "put-back"]
    assert 0 <= readings["tapped-cup"]["facts_right"] <= 1
    assert readings["put-back"]["facts_right"] is None
    assert all(0 < reading["wrist_error_mm"] < 500 for reading in readings.values())


def test_a_misspelt_task_is_refused(tmp_path, capsys):
    assert "did you mean 'put-back'" in refusal(capsys, "pretrain", "--out", tmp_path, "--task", "put-bak")
