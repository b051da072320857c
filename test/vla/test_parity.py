"""Our runtime against LeRobot's own policy and processors, from the same weights and noise."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from fakes.vla import ROBOT, lerobot_chunk, noise_of, with_cameras
from lerobot.policies.rtc.configuration_rtc import RTCConfig
from lerobot.policies.rtc.modeling_rtc import RTCProcessor

from kemo_ros.errors import KemoError
from kemo_ros.images import fit_square
from kemo_ros.policy.lerobot.checkpoint import Checkpoint
from kemo_ros.policy.lerobot.flow import integrate
from kemo_ros.runtime.bundle import Bundle
from kemo_ros.runtime.cuda_graph import Graphed
from kemo_ros.runtime.policy import Observation, load_policy

WIDE = with_cameras(ROBOT, 96, 72)  # so that resizing and padding matter
RELATIVE = {"use_relative_actions": True, "action_feature_names": list(ROBOT.joint_names)}
TEXT = "cover the_blocks\n"


def scene(seed=0):
    rng = np.random.default_rng(seed)
    images = {name: rng.integers(256, size=(72, 96, 3), dtype=np.uint8) for name in ROBOT.camera_names}
    return ROBOT.home + rng.uniform(-0.3, 0, len(ROBOT.joints)), images


def plan(policy, joints, images, seed=1, **continuing):
    squares = [fit_square(images[name], policy.manifest.image_px) for name in policy.manifest.cameras]
    observation = replace(Observation(joints, squares, TEXT), **continuing)
    return policy.plan(observation, policy.writer(np.asarray).recall, np.random.default_rng(seed)).positions


@pytest.mark.parametrize(
    ("kind", "settings", "tolerance"),
    [
        ("pi05", {}, 1e-4),
        ("pi05", RELATIVE, 1e-4),
        ("pi05", {"empty_cameras": 1}, 1e-4),
        ("pi05", {"dtype": torch.bfloat16}, 0.05),
        ("smolvla", {}, 1e-4),
        ("smolvla", {"empty_cameras": 1, "pad_language_to": "max_length", "prefix_length": 150}, 1e-4),
        ("smolvla", {"add_image_special_tokens": True}, None),
        ("act", {}, 1e-4),
    ],
)
def test_a_checkpoint_rolls_out_as_in_lerobot(checkpoint, kind, settings, tolerance):
    theirs, folder = checkpoint(kind, robot=WIDE, **settings)
    ours = load_policy(Bundle.load(folder, WIDE))
    assert ours.manifest.policy == (kind if tolerance and kind != "act" else "lerobot")
    chunks = []
    for seed in (0, 1):
        noise = {} if ours.manifest.policy == "lerobot" else {"noise": noise_of(1, 12)}
        torch.manual_seed(np.random.default_rng(1).integers(2**62))
        chunks.append(lerobot_chunk(theirs, folder, *scene(seed), TEXT, **noise))
        np.testing.assert_allclose(plan(ours, *scene(seed)), chunks[-1], atol=tolerance or 1e-4)
    assert np.abs(chunks[0] - chunks[1]).max() > 0.01, "a model that ignores its inputs would prove nothing"


@pytest.mark.parametrize("kind", ["pi05", "smolvla"])
def test_the_training_pass_is_lerobots(checkpoint, kind):
    theirs, folder = checkpoint(kind, robot=WIDE)
    ours, (joints, images) = load_policy(Bundle.load(folder, WIDE)).model, scene()
    joints = torch.tensor(np.array([joints, ROBOT.home]), dtype=torch.float32)
    pixels = [torch.tensor(np.array([image, image[::-1]])) for image in images.values()]
    keyed = {
        key: it.permute(0, 3, 1, 2) / 255
        for key, it in zip(theirs.config.image_features, pixels, strict=True)
    }
    batch = ours.preprocess(joints, ["cover", TEXT], joints[:, None] + 0.1 * torch.randn(2, 12, 14), keyed)
    noise, time, actions = torch.randn(2, 12, 32), torch.tensor([0.2, 0.9]), theirs.prepare_action(batch)
    words = batch["observation.language.tokens"], batch["observation.language.attention_mask"]
    if kind == "pi05":
        inputs = (*theirs._preprocess_images(batch), *words)
    else:
        inputs = (*theirs.prepare_images(batch), *words, theirs.prepare_state(batch))
    tokens = ours.encode(ours.squares(pixels))
    loss = ours.loss(tokens, ours.prompt(batch), {}, batch["action"], torch.ones(2, 12), noise, time)
    torch.testing.assert_close(loss, theirs.model.forward(*inputs, actions, noise, time).mean((1, 2)))


def test_committed_rows_are_continued_as_in_lerobot(checkpoint):
    theirs, folder = checkpoint("pi05", robot=WIDE, rtc_training_max_delay=4, **RELATIVE)
    theirs.config.rtc_config = RTCConfig(mode="trained")
    theirs.init_rtc_processor()
    ours, (joints, images) = load_policy(Bundle.load(folder, WIDE)), scene()
    leftover = joints + np.linspace(0, 0.1, 7)[:, None]
    statistics = Checkpoint(folder).statistics("action")
    offsets = leftover - joints * ["gripper" not in name for name in ROBOT.joint_names]
    prefix = torch.tensor(2 * (offsets - statistics["q01"]) / (statistics["q99"] - statistics["q01"]) - 1)
    continuing = {"prev_chunk_left_over": prefix, "inference_delay": 3, "noise": noise_of(1, 12)}
    positions = plan(ours, joints, images, leftover=leftover, delay_steps=3)
    np.testing.assert_allclose(positions[:3], leftover[:3], atol=1e-5)
    np.testing.assert_allclose(
        positions, lerobot_chunk(theirs, folder, joints, images, TEXT, **continuing), atol=1e-4
    )


@pytest.mark.parametrize(("kind", "settings"), [("pi05", RELATIVE), ("smolvla", {})])
def test_guidance_draws_a_chunk_to_the_rows_left_over_from_another_pose(checkpoint, kind, settings):
    ours, (joints, images) = (
        load_policy(Bundle.load(checkpoint(kind, robot=WIDE, **settings)[1], WIDE)),
        scene(),
    )
    leftover = plan(ours, joints + 0.5, images, seed=2)[4:]
    free, guided = plan(ours, joints, images), plan(ours, joints, images, leftover=leftover, delay_steps=3)
    assert np.abs(guided - leftover[:1])[0].mean() < np.abs(free - leftover[:1])[0].mean() / 4
    np.testing.assert_array_equal(plan(ours, joints, images), free)  # nothing of the guided call is left


def test_guidance_goes_through_the_models_jacobian():
    """For a constant velocity that is the identity, and all that LeRobot's guidance computes."""
    torch.manual_seed(0)
    noise, target, slope = torch.randn(3, 1, 6, 2)
    lerobot = RTCProcessor(RTCConfig(max_guidance_weight=5.0, execution_horizon=4))
    pull, chunk = lerobot.get_prefix_weights(2, 4, 6)[None, :, None].expand(1, 6, 2), noise
    for step in range(10):
        chunk = chunk - lerobot.denoise_step(chunk, target, 2, 1 - step / 10, lambda _: slope) / 10
    torch.testing.assert_close(integrate(lambda *_: slope, noise, 10, target, pull=pull), chunk)

    # One step of v = x @ A, whose clean chunk is x @ (I - A).
    matrix = torch.randn(2, 2)
    clean = noise @ (torch.eye(2) - matrix)
    expected = clean + 5 * (pull * (target - clean)) @ (torch.eye(2) - matrix).T
    torch.testing.assert_close(integrate(lambda x, _: x @ matrix, noise, 1, target, pull=pull), expected)


class Recorded(Graphed):
    """Without a GPU, replaying a graph is calling the function again on the same buffers."""

    def __init__(self, function):
        self._function, self._graphs = function, {}

    def _record(self, inputs):
        inputs, outputs = {name: tensor.clone() for name, tensor in inputs.items()}, {}
        return SimpleNamespace(replay=lambda: outputs.update(self._function(inputs))), inputs, outputs


def test_warming_records_every_graph_and_their_padding_changes_nothing(checkpoint):
    ours = load_policy(
        Bundle.load(checkpoint("pi05", robot=WIDE, rtc_training_max_delay=4, **RELATIVE)[1], WIDE)
    )
    leftover = np.tile(ROBOT.home, (8, 1))
    calls = [
        {},
        {"instruction": "cover the blocks " * 20},
        *({"leftover": leftover, "delay_steps": n} for n in (2, 6)),
    ]
    exact = [plan(ours, *scene(seed), **changes) for seed, changes in enumerate(calls)]
    ours._sample, ours._prompt_multiple = Recorded(ours._sample), 32
    ours.warm()
    recorded = set(ours._sample._graphs)
    np.testing.assert_allclose(
        [plan(ours, *scene(seed), **changes) for seed, changes in enumerate(calls)], exact, atol=1e-4
    )
    assert set(ours._sample._graphs) == recorded


def test_an_instruction_that_would_push_the_joints_out_of_the_prompt_is_refused(checkpoint):
    ours = load_policy(Bundle.load(checkpoint("pi05", robot=WIDE)[1], WIDE))
    with pytest.raises(KemoError, match="instruction is too long"):
        plan(ours, *scene(), instruction="cover the blocks " * 60)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
@pytest.mark.parametrize("kind", ["pi05", "smolvla", "act"])
def test_the_gpu_plans_what_the_cpu_does(checkpoint, kind):
    bundle = Bundle.load(checkpoint(kind, robot=WIDE)[1], WIDE)
    on_cpu, on_gpu = load_policy(bundle, "torch-cpu"), load_policy(bundle, "torch-cuda")
    leftover = {"leftover": np.tile(ROBOT.home, (8, 1)), "delay_steps": 3}
    for seed, changes in enumerate([{}, leftover, {"instruction": "cover the blocks " * 20}, {}]):
        expected = plan(on_cpu, *scene(seed), **changes)
        np.testing.assert_allclose(plan(on_gpu, *scene(seed), **changes), expected, atol=0.02)
