"""LeRobot checkpoints as users have them."""

import copy
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from fakes.tiny_training import refusal
from fakes.vla import ROBOT, lerobot_chunk, noise_of, with_cameras
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file

from kemo_ros.errors import FileError
from kemo_ros.runtime.bundle import Bundle
from kemo_ros.runtime.policy import Observation, load_policy

IMAGES = dict.fromkeys(ROBOT.camera_names, np.full((192, 192, 3), 70, np.uint8))


@pytest.fixture
def folder(checkpoint, tmp_path):
    return shutil.copytree(checkpoint("pi05")[1], tmp_path / "model")


def edit(path, change):
    values = json.loads(path.read_text())
    path.write_text(json.dumps(change(values) or values))


def chunk_of(folder, robot=ROBOT):
    policy = load_policy(Bundle.load(folder, robot))
    observation = Observation(ROBOT.home, [IMAGES["overhead"]] * len(policy.manifest.cameras), "cover")
    return policy.plan(observation, policy.writer(np.asarray).recall, np.random.default_rng(0)).positions


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda weights: weights.pop("model.action_out_proj.bias"), "lacks 1 of the model's weights"),
        (lambda weights: weights.update({"model.extra": torch.ones(1)}), "such as model.extra"),
        (lambda weights: weights.update({"model.action_out_proj.bias": torch.ones(3)}), "size mismatch"),
    ],
)
def test_weights_that_do_not_match_are_never_left_random(folder, change, cause):
    weights = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    change(weights)
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(FileError, match=cause):
        chunk_of(folder)


@pytest.mark.parametrize(
    "name", ["model.safetensors", "config.json", "policy_preprocessor.json", "policy_*_3_normalizer*"]
)
def test_a_cut_or_missing_file_is_named(folder, name):
    (path,) = folder.glob(name)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(FileError, match=f"{path.name}: (is damaged|does not load)"):
        chunk_of(folder)
    path.unlink()
    with pytest.raises(FileError, match=f"{path.name}|is not a model"):
        chunk_of(folder)


def test_a_base_model_is_sent_to_training(checkpoint, capsys):
    assert "kemo train --base" in refusal(capsys, "eval", "--model", checkpoint("pi05", fitted=False)[1])


def test_it_does_not_move_without_an_instruction(folder):
    Bundle.load(folder).check_instruction("anything at all")
    with pytest.raises(FileError, match="give --instruction"):
        Bundle.load(folder).check_instruction(" ")


def test_a_robot_that_it_cannot_be_for_is_refused(folder):
    first, *others = ROBOT.joints
    narrow = first.model_copy(update={"lower": -0.05, "upper": 0.05})  # as if it had been trained in degrees
    for change, cause in [
        ({"joints": tuple(others)}, "14 values for 13 joints"),
        ({"joints": (narrow, *others)}, "units or its joints' order must differ"),
        ({"cameras": ROBOT.cameras[1:]}, "needs a camera named 'overhead'"),
        ({"cameras": with_cameras(ROBOT, 640, 480).cameras}, "was 192x192, and is now 640x480"),
    ]:
        with pytest.raises(FileError, match=cause):
            Bundle.load(folder, ROBOT.model_copy(update=change))


def test_joints_and_rate_come_from_its_dataset_if_that_is_here(folder, tmp_path):
    names = [f"{name}.pos" for name in ROBOT.joint_names]
    (info := tmp_path / "demos" / "meta" / "info.json").parent.mkdir(parents=True)
    info.write_text(json.dumps({"fps": 50, "features": {"action": {"names": names}}}))
    (folder / "train_config.json").write_text(json.dumps({"dataset": {"root": str(tmp_path / "demos")}}))
    shuffled = ROBOT.model_copy(update={"joints": ROBOT.joints[::-1]})
    assert Bundle.load(folder, shuffled).manifest.joints == ROBOT.joint_names
    with pytest.raises(FileError, match="it runs at 50 Hz, the robot at 30 Hz"):
        Bundle.load(folder).check_fits(ROBOT)
    edit(folder / "config.json", lambda config: config | {"action_feature_names": ["waist", *names[1:]]})
    with pytest.raises(FileError, match="only the model has joint 'waist'"):
        Bundle.load(folder)


def test_renamed_cameras_fill_their_slots(checkpoint, folder):
    def rename(pipeline):
        pipeline["steps"][0]["config"]["rename_map"] = {
            "observation.images.top": "observation.images.left_wrist"
        }

    edit(folder / "policy_preprocessor.json", rename)
    (statistics,) = folder.glob("policy_*_3_normalizer*")
    kept = {name: it.clone() for name, it in load_file(statistics).items() if "images" not in name}
    save_file(kept, statistics)
    robot = ROBOT.model_copy(update={"cameras": (ROBOT.cameras[0].model_copy(update={"name": "top"}),)})
    images = {"top": IMAGES["overhead"]}
    expected = lerobot_chunk(
        checkpoint("pi05")[0], folder, ROBOT.home, images, "cover", noise=noise_of(0, 12)
    )
    np.testing.assert_allclose(chunk_of(folder, robot), expected, atol=1e-4)


def test_a_peft_adapter_is_merged_into_its_base(checkpoint, folder):
    policy, base = checkpoint("pi05")
    lora = LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
    adapted = get_peft_model(copy.deepcopy(policy), lora)
    adapted.peft_config["default"].base_model_name_or_path = str(base)
    adapted.save_pretrained(folder)
    (folder / "model.safetensors").unlink()
    expected = lerobot_chunk(adapted, folder, ROBOT.home, IMAGES, "cover", noise=noise_of(0, 12))
    np.testing.assert_allclose(chunk_of(folder), expected, atol=1e-4)
    assert np.abs(expected - chunk_of(base)).max() > 0.01


def test_a_training_runs_folder_and_a_hub_name_lead_to_the_checkpoint(folder, tmp_path, monkeypatch):
    fingerprint = Bundle.load(folder).fingerprint
    shutil.copytree(folder, tmp_path / "run" / "checkpoints" / "last" / "pretrained_model")
    assert Bundle.load(tmp_path / "run").fingerprint == fingerprint

    repository, revision = tmp_path / "hub" / "models--someone--policy", "0" * 40
    shutil.copytree(folder, repository / "snapshots" / revision)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(revision)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert Bundle.load(Path("someone/policy")).fingerprint == fingerprint
    with pytest.raises(FileError, match="someone/other: does not exist"):
        Bundle.load(Path("someone/other"))
    monkeypatch.chdir(tmp_path.parent)
    with pytest.raises(FileError, match="did you mean"):
        Bundle.load(Path(tmp_path.name, "modle"))


def test_weights_named_as_in_the_published_base_load(checkpoint, folder):
    """It comes from openpi: no `model.` prefix, one table for words, and an older transformers' SigLIP."""
    weights = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    paligemma = "model.paligemma_with_expert.paligemma"
    weights[f"{paligemma}.lm_head.weight"] = weights.pop(
        f"{paligemma}.model.language_model.embed_tokens.weight"
    )
    renamed = {
        name[6:].replace("vision_tower.", "vision_tower.vision_model."): it for name, it in weights.items()
    }
    save_file(renamed, folder / "model.safetensors")
    np.testing.assert_array_equal(chunk_of(folder), chunk_of(checkpoint("pi05")[1]))


def test_act_drives_the_simulator(checkpoint):
    from fakes.graph import Graph, topics

    with Graph(
        "rollout", "--model", checkpoint("act", robot=with_cameras(ROBOT, 32, 32))[1], "--seconds", 1
    ) as graph:
        chunks = graph.listen(topics.ACTION_CHUNK)
        assert len(graph.finish()) == 1
    assert len(chunks) >= 2
