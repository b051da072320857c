"""The methods that reach past the image tokens, in a tiny pi0.5."""

import json

import numpy as np
import pytest
import torch
from fakes import cue
from fakes.memories import shaken
from fakes.tiny_training import kemo

from kemo_ros.images import fit_square
from kemo_ros.runtime.bundle import Bundle
from kemo_ros.runtime.keyframes import Keyframe
from kemo_ros.runtime.local import LocalPolicy
from kemo_ros.runtime.policy import Observation, load_policy

SETTINGS = {
    "condense": {"width": 16},
    "imprint": {"width": 16, "tokens": 2, "grid": 1},
    "unimem": {"temporal_every": 1},
}
JOINTS = np.array([0.1, 0.6])


def command(name, base, demos, folder):
    config = {
        "format_version": 1,
        "logs": "none",
        "sample_every_s": 0.3,
        "memory": {"name": name, "settings": SETTINGS[name]},
        "fine_tuning": {"visual_filter": False, "lora_rank": 2},
        "schedule": {"steps": 2, "batch_size": 4, "warmup_steps": 0, "precision": "float32"},
    }
    (folder / "config.json").write_text(json.dumps(config))
    return "train", demos, "--base", base, "--config", folder / "config.json", "--out", folder / "model"


@pytest.mark.parametrize("name", SETTINGS)
@torch.no_grad()
def test_it_trains_and_the_sampler_computes_what_training_did(name, checkpoint, demos, tmp_path, monkeypatch):
    with torch.enable_grad():
        assert kemo(*command(name, checkpoint("pi05", robot=cue.ROBOT)[1], demos, tmp_path)) == 0
    policy = load_policy(Bundle.load(tmp_path / "model"), "torch-cpu")
    model, sampler, local = policy.model, policy._sampler, LocalPolicy(policy)
    shaken(model.reader)
    images = [
        [fit_square(cue.picture(np.random.default_rng(card), card % 2), policy.manifest.image_px)]
        for card in range(7)
    ]

    def plan():
        return local.plan(Observation(JOINTS, images[0], cue.INSTRUCTION), np.random.default_rng(0))

    def checked(tokens, prompt, held, adapt):
        velocity, summary = sampler(tokens, prompt, held, adapt)
        noisy = torch.randn(1, 12, 32)
        wanted = model.velocity(model.prefix(tokens, prompt), noisy, torch.ones(1), adapt)
        torch.testing.assert_close((velocity(noisy, 0), summary), wanted, atol=1e-4, rtol=0)
        return velocity, summary

    local.begin()
    empty, kinds = plan(), policy.manifest.memory.method().kinds()
    for step, image in enumerate(images[1:]):
        kind = step % len(kinds) if kinds else None
        local.add(Keyframe(step, image, JOINTS, not kinds, JOINTS, kind))
    checked.steps = sampler.steps
    monkeypatch.setattr(policy, "_sampler", checked)
    full = plan()
    assert np.abs(full.positions - empty.positions).max() > 1e-4
    assert (bool(full.phrases), full.progress is not None) == (name == "unimem", name == "imprint")
    local.begin()
    assert np.array_equal(plan().positions, empty.positions)


def test_smolvla_refuses_them(checkpoint, demos, tmp_path, capsys):
    capsys.readouterr()
    assert kemo(*command("condense", checkpoint("smolvla", robot=cue.ROBOT)[1], demos, tmp_path)) == 2
    assert "works with the compact policy and pi05 only" in capsys.readouterr().err
