"""`kemo train` on tiny pi0.5 and SmolVLA checkpoints."""

import copy
import json

import numpy as np
import pytest
import torch
from fakes import cue
from fakes.tiny_training import kemo, refusal
from fakes.vla import lerobot_chunk, noise_of
from lerobot.policies.factory import get_policy_class
from safetensors.torch import load_file

from kemo_ros.images import fit_square
from kemo_ros.policy.family import find_family
from kemo_ros.policy.lerobot.checkpoint import Checkpoint
from kemo_ros.policy.lerobot.vla import Vla
from kemo_ros.runtime.bundle import Bundle
from kemo_ros.runtime.policy import Observation, load_policy
from kemo_ros.training import optimise, vla_modes
from kemo_ros.training.config import PRESETS, FineTuning, TrainingConfig

KINDS = ["pi05", "smolvla"]
JOINTS = np.array([0.1, 0.6])
IMAGE = cue.picture(np.random.default_rng(0), card=1)


@pytest.fixture
def train(demos, tmp_path, tmp_path_factory):
    """Gives the command's arguments. Sections of the training file are keywords."""

    def arguments(base, out="model", **sections):
        config = {
            "format_version": 1,
            "logs": "none",
            "sample_every_s": 0.3,
            "memory": {"name": "kemo", "settings": {"slots": 2}},
            "fine_tuning": {"visual_filter": False, "lora_rank": 2},
            "schedule": {
                "steps": 3,
                "batch_size": 6,
                "warmup_steps": 0,
                "learning_rate": 0.01,
                "precision": "float32",
            },
        }
        for key, value in sections.items():
            config[key] = config[key] | value if key in config else value
        (path := tmp_path / f"{out}.json").write_text(json.dumps(config))
        cache = tmp_path_factory.getbasetemp() / "vla-cache"
        return "train", demos, "--out", tmp_path / out, "--base", base, "--config", path, "--cache", cache

    return arguments


def plan(model, keyframes=(), engine="torch-cpu", image=IMAGE):
    policy = load_policy(Bundle.load(model), engine)
    writer = policy.writer(lambda image: [fit_square(image, policy.manifest.image_px)])
    for step, keyframe in enumerate(keyframes):
        writer.add(step, keyframe, JOINTS)
    observation = Observation(JOINTS, [fit_square(image, policy.manifest.image_px)], cue.INSTRUCTION)
    return policy.plan(observation, writer.recall, np.random.default_rng(0))


def changed(base, model):
    before, after = load_file(base / "model.safetensors"), load_file(model / "lerobot" / "model.safetensors")
    assert before.keys() == after.keys()
    return {name for name in before if not torch.equal(before[name], after[name])}


@pytest.mark.parametrize("kind", KINDS)
def test_with_the_gate_closed_a_full_bank_gives_lerobots_actions(checkpoint, train, tmp_path, kind):
    theirs, base = checkpoint(kind, robot=cue.ROBOT)
    # Flat, as we shrink images by area and LeRobot bilinearly; the padding still has to match.
    image = np.full_like(IMAGE, (200, 90, 30))
    expected = lerobot_chunk(theirs, base, JOINTS, {"top": image}, cue.INSTRUCTION, noise=noise_of(0, 12))
    for bias in (-100, 0):
        memory = {"settings": {"slots": 2, "gate_bias": bias}}
        assert kemo(*train(base, f"gate{bias}", memory=memory), "--fine-tune", "memory") == 0
        assert not changed(base, tmp_path / f"gate{bias}")
    closed, opened = (plan(tmp_path / name, [IMAGE] * 2, image=image) for name in ("gate-100", "gate0"))
    np.testing.assert_allclose(closed.positions, expected, atol=1e-4)
    assert closed.attention.sum() == pytest.approx(1)
    assert np.abs(opened.positions - expected).max() > 1e-3
    np.testing.assert_allclose(plan(tmp_path / "gate0", image=image).positions, expected, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_lora_changes_only_its_targets_and_lerobot_loads_the_result(
    checkpoint, train, tmp_path, kind, monkeypatch
):
    base, model, encode, encoded = checkpoint(kind, fitted=False)[1], tmp_path / "model", Vla.encode, []
    monkeypatch.setattr(
        Vla, "encode", lambda vla, squares: encoded.append(len(squares)) or encode(vla, squares)
    )
    assert kemo(*train(base)[:-2]) == 0
    assert sum(encoded) == 1 + 16 + 3 * 6, "a blank, each episode's keyframe once, and each sample"
    names = changed(base, model)
    assert all("proj" in name or "time_mlp" in name for name in names)
    assert not any("vision" in name or "connector" in name or "projector" in name for name in names)
    assert sum("layers.0.mlp.up_proj" in name for name in names) == 2, "the backbone's and the expert's"
    assert "offset" in (model / "normalisation.txt").read_text()

    config = json.loads((model / "lerobot" / "config.json").read_text())
    assert list(config["input_features"]) == ["observation.state", "observation.images.top"]
    theirs = get_policy_class(kind).from_pretrained(model / "lerobot", strict=True)
    image = np.full_like(IMAGE, (200, 90, 30))
    expected = lerobot_chunk(
        theirs, model / "lerobot", JOINTS, {"top": image}, cue.INSTRUCTION, noise=noise_of(0, 12)
    )
    np.testing.assert_allclose(plan(model, image=image).positions, expected, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_checkpointing_accumulating_and_resuming_change_nothing(
    checkpoint, train, tmp_path, kind, monkeypatch
):
    base, tuning = checkpoint(kind, fitted=False)[1], {"mode": "full", "train_encoder": True}
    assert kemo(*train(base, "plain", fine_tuning=tuning | {"gradient_checkpointing": False})) == 0
    assert any("vision" in name for name in changed(base, tmp_path / "plain"))

    def save_then_interrupt(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    save, command = optimise.save, (*train(base, "thrifty", fine_tuning=tuning), "--micro-batch-size", 2)
    with monkeypatch.context() as patch:
        patch.setattr(optimise, "_CHECKPOINT_EVERY_S", -1.0)
        patch.setattr(optimise, "save", save_then_interrupt)
        assert kemo(*command) == 130
    assert kemo(*command) == 0
    plans = [plan(tmp_path / name, [IMAGE]).positions for name in ("plain", "thrifty")]
    np.testing.assert_allclose(*plans, atol=2e-3)


@pytest.mark.parametrize(("kind", "engine"), [("pi05", "onnxruntime-cpu"), ("smolvla", "torch-cpu:fp32")])
def test_bfloat16_trains_with_another_memory_and_siglip_runs_on_an_engine(
    checkpoint, train, tmp_path, kind, engine, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    command = train(checkpoint(kind, fitted=False)[1], schedule={"precision": "bfloat16"})
    assert kemo(*command, "--memory", "auto") == 0
    own, compiled = (plan(tmp_path / "model", [IMAGE], name) for name in ("torch-cpu", engine))
    np.testing.assert_allclose(compiled.positions, own.positions, atol=0.02)


@pytest.mark.parametrize("kind", KINDS)
def test_the_copy_that_fsdp_shards_trains_by_itself(checkpoint, kind):
    model = find_family(kind).model()(Checkpoint(checkpoint(kind, robot=cue.ROBOT)[1]))
    model.load_processors()
    vla_modes.prepare(model, FineTuning(mode="full"))
    twin, prompt = copy.deepcopy(model), model.prompt(model.preprocess(torch.zeros(1, 2), ["left"]))
    flow = torch.ones(1, 12, 2), torch.ones(1, 12), torch.ones(1, 12, 32), torch.ones(1)
    twin.loss(torch.ones(1, 1, 16, model.width), prompt, {}, *flow).sum().backward()
    assert all(weight.grad is None for weight in model.parameters())
    assert sum(it.grad is not None for name, it in twin.named_parameters() if "layers.0.mlp.up" in name) == 2


def test_a_joint_that_stood_still_for_the_base_is_named(checkpoint, train, capsys):
    turn, gripper = cue.ROBOT.joints
    still = cue.ROBOT.model_copy(
        update={"joints": (turn.model_copy(update={"lower": 0, "upper": 1e-3}), gripper)}
    )
    capsys.readouterr()
    assert kemo(*train(checkpoint("pi05", robot=still)[1])) == 2
    assert "turns this dataset's turn into 12" in capsys.readouterr().err


def test_what_cannot_be_fine_tuned_is_refused_before_anything_is_written(checkpoint, train, tmp_path, capsys):
    base = checkpoint("pi05", fitted=False)[1]
    for command, cause in [
        ((*train(base), "--fine-tune", "memory"), "already drives this robot"),
        ((*train(base), "--fine-tune", "memory", "--memory", "none"), "needs a memory"),
        ((*train(base), "--policy", "smolvla"), "it is of type pi05"),
        ((*train(base), "--policy", "compact"), "takes no fine_tuning"),
        ((*train(base), "--policy", "lerobot"), "trained by LeRobot"),
        (train(base, "other", cameras=["tpo"]), "unknown camera 'tpo'"),
        (train(checkpoint("act", robot=cue.ROBOT)[1]), "cannot be given memory"),
        (train(tmp_path / "nothing"), "does not exist"),
    ]:
        assert cause in refusal(capsys, *command)
    assert not (tmp_path / "model").exists()


def test_a_training_file_gets_the_rest_from_its_policys_preset():
    config = TrainingConfig(format_version=1, policy="pi05", schedule={"steps": 7}).over_preset()
    assert (config.schedule.steps, config.schedule.learning_rate) == (7, 5e-5)
    paper = TrainingConfig.preset("paper").over_preset()
    assert (paper.schedule.rate_at(1000), paper.schedule.rate_at(30_000)) == pytest.approx(
        (2.5e-5, 2.5e-6), 0.01
    )
    assert {TrainingConfig.read(path).policy for path in PRESETS.iterdir()} >= {"compact", *KINDS}
