import pytest
import torch
from fakes.tiny_training import kemo, refusal
from safetensors.torch import load_file

from kemo_ros.runtime.bundle import WEIGHTS, Bundle
from kemo_ros.training import pretrain, train

SMALL = ("--episodes", 1, "--steps", 1)


def test_training_freezes_the_pretrained_encoder(tiny, tmp_path, monkeypatch):
    encoder, exported = tmp_path / "encoder", []
    monkeypatch.setattr(train, "export_bundle", lambda policy, *_, **__: exported.append(policy))
    assert kemo("pretrain", "--out", encoder, *SMALL) == 0
    flags = ("--encoder", encoder, "--memory", "none", "--steps", 2)
    assert kemo("train", tiny.demos, "--out", tmp_path / "model", *flags) == 0
    for name, tensor in load_file(encoder / WEIGHTS).items():
        assert torch.equal(exported[0].state_dict()[name].half(), tensor.half()), name


def test_pretraining_never_overwrites_a_model(tiny, capsys):
    assert "already exists" in refusal(capsys, "pretrain", "--out", tiny.model, *SMALL)
    Bundle.load(tiny.model)


def test_the_defaults_are_the_shipped_encoders(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(pretrain, "pretrain", lambda *arguments: calls.append(arguments))
    assert kemo("pretrain", "--out", tmp_path) == 0
    ((task, _, episodes, schedule),) = calls
    assert (task, episodes, schedule.steps, schedule.batch_size) == ("cover-blocks", 100, 12_000, 32)
    assert schedule.learning_rate == pytest.approx(2e-3)
