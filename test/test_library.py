import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from fakes.demonstrations import NAMES, pick_and_place, write_dataset
from torch import nn

from kemo_ros.errors import KemoError
from kemo_ros.library import KeyframeMemory

PAGE = Path(__file__).parents[1] / "docs" / "library.md"
JOINTS, COMMANDS = (part.astype(np.float32) for part in pick_and_place())
CUE, CHOICE = range(85, 115), range(250, 300)


def scene(colour, frame):
    """Red or blue shows during the grasp alone."""
    image = np.full((32, 32, 3), 90, np.uint8)
    if frame in CUE:
        image[4:28, 4:28, 2 * colour] = 255
    return image


def record(root, **changes):
    episodes = changes.pop("episodes", [(JOINTS, COMMANDS)] * 2)
    return write_dataset(
        root, episodes, images=lambda colour, frame: scene(colour, frame)[..., ::-1], **changes
    )


class Encoder(nn.Conv2d):
    def __init__(self, width=8):
        super().__init__(3, width, 8, 8)

    def forward(self, images):
        return super().forward(images - 0.5).flatten(2).transpose(1, 2)


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.turn = Encoder(), nn.Linear(8 + len(NAMES), 1)

    def head(self, tokens, joints):
        return self.turn(torch.cat([tokens.mean((1, 2)), joints], 1))


class Robot:
    def __init__(self, colour):
        self._colour, self.sent = colour, []

    def __iter__(self):
        buffer = np.zeros((1, 32, 32, 3), np.uint8)  # reused, as cameras do
        for frame, joints in enumerate(JOINTS):
            buffer[0] = scene(self._colour, frame)
            yield joints, buffer

    def send(self, action):
        self.sent.append(action.item())


def batches():
    for _ in range(150):
        colours, frames = torch.randint(2, (16,)), torch.randint(CHOICE.start, CHOICE.stop, (16,))
        images = np.array(
            [[scene(*sample)] for sample in zip(colours.tolist(), frames.tolist(), strict=True)]
        )
        yield {
            "images": torch.tensor(images).permute(0, 1, 4, 2, 3) / 255,
            "joints": torch.tensor(JOINTS)[frames],
            "action": 2.0 * colours[:, None] - 1,
            "episode_index": colours,
            "frame_index": frames,
        }


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The page's own code, run."""
    folder = tmp_path_factory.mktemp("library")
    training, inference = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    record(folder / "demos")
    torch.manual_seed(0)
    names, robots = {"policy": Policy(), "batches": batches()}, [Robot(0), Robot(1)]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        exec(training, names)
        for robot in robots:
            names["robot"] = robot
            exec(inference, names)
    return SimpleNamespace(**names, robots=robots, folder=folder)


def test_the_pages_policy_acts_on_a_cue_that_is_long_gone(page):
    assert np.array_equal(scene(0, CHOICE.start), scene(1, CHOICE.start))
    turns = np.array([robot.sent[CHOICE.start :] for robot in page.robots])
    np.testing.assert_allclose(turns, np.broadcast_to([[-1], [1]], turns.shape), atol=0.2)


@pytest.mark.parametrize("method", ["kemo", "uniform", "auto"])
def test_the_robot_remembers_what_training_did(page, method):
    memory, demos = KeyframeMemory.fit(page.folder / "demos", Encoder(), 32, method)
    episode = memory.start()
    live = [episode.step(*observation) for observation in Robot(1)][-1]
    recorded = demos.at([1] * 64, [len(JOINTS) - 1] * 64)  # some are late, or noisy on purpose
    gaps = [(recorded[name] - live[name]).flatten(1).abs().amax(1) for name in live]
    assert torch.stack(gaps).amax(0).min() < 2e-3
    assert episode.keyframes


def test_a_sample_does_not_see_the_future(page):
    grasp, release = page.demos.keyframes[0]
    frames = [0, grasp - 1, release - 1, len(JOINTS) - 1]
    assert page.demos.at([0] * 4, frames)["mask"].sum(1).tolist() == [0, 0, 1, 2]
    assert page.demos.weights([1, 1], [grasp, grasp + 20]).tolist() == [8, 1]


def test_keyframes_keep_the_encoder_that_they_were_fitted_with(page):
    torch.manual_seed(0)
    assert torch.equal(page.memory.train().encoder.weight, Policy().encoder.weight)
    assert not torch.equal(page.memory.encoder.weight, page.policy.encoder.weight)
    assert not page.memory.encoder.training


def test_the_saved_file_can_be_read_like_any_other(page, tmp_path):
    (tmp_path / "other").touch()
    assert (page.folder / "memory.safetensors").stat().st_mode == (tmp_path / "other").stat().st_mode


def test_a_gripper_that_only_the_action_holds_is_passed_with_the_joints(tmp_path):
    root = record(tmp_path, episodes=[(JOINTS[:, :6], COMMANDS)], names=NAMES[:6], action_names=NAMES)
    memory, demos = KeyframeMemory.fit(root, Encoder(), 32)
    episode = memory.start()
    for frame, joints in enumerate(COMMANDS):
        episode.step(joints, [scene(0, frame)])
    assert memory.joints == tuple(NAMES)
    assert list(episode.keyframes) == demos.keyframes[0]


IMAGE = scene(0, 0)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda it: it.demos.at([0], [300]), "no frame 300 in episode 0"),
        (lambda it: it.demos.at([2], [0]), "no frame 0 in episode 2"),
        (lambda it: it.demos.at([0], [1, 2]), "1 episode indices for 2 frame indices"),
        (lambda it: it.memory(torch.zeros(1, 16, 8), it.recalled), r"must be \(1, 1, any, 8\)"),
        (lambda it: it.episode.step(JOINTS[0, :6], [IMAGE]), "each of joint1"),
        (lambda it: it.episode.step(JOINTS[0] * np.nan, [IMAGE]), "a finite value"),
        (lambda it: it.episode.step(JOINTS[0], [IMAGE / 255]), r"got \(32, 32, 3\) float64"),
        (lambda it: it.episode.step(JOINTS[0], [IMAGE.T]), r"got \(3, 32, 32\)"),
        (lambda it: KeyframeMemory.fit(it.folder / "demos", nn.Conv2d(3, 8, 8, 8), 32), "a square grid"),
        (lambda it: KeyframeMemory.fit(it.folder / "demos", Encoder(), 32, slot=2), "did you mean 'slots'"),
        (lambda it: KeyframeMemory.load(it.folder / "memory.safetensors", Encoder(4)), "a different encoder"),
        (lambda it: KeyframeMemory.load(it.folder / "memory", Encoder()), "is missing"),
        (lambda it: KeyframeMemory.load(PAGE, Encoder()), "is not a saved KeyframeMemory"),
    ],
)
def test_a_mistake_is_named(page, mistake, cause):
    with pytest.raises(KemoError, match=cause):
        mistake(page)
