import numpy as np
import pytest
import torch
from fakes.demonstrations import NAMES, auto_keyframes, pick_and_place, write_dataset

from kemo_ros.cli.main import main
from kemo_ros.data.dataset import Dataset
from kemo_ros.events.detector import Event, find_events
from kemo_ros.events.settings import DetectorSettings
from kemo_ros.labelling.episodes import EpisodeLabels
from kemo_ros.policy.compact.vision import CompactEncoder
from kemo_ros.runtime.bundle import Bundle
from kemo_ros.runtime.detection import Detection
from kemo_ros.runtime.policy import load_encoder
from kemo_ros.training import job
from kemo_ros.training.compact import FrozenEncoder
from kemo_ros.training.keyframes import find_keyframes

JOINTS, COMMANDS = pick_and_place()


def film(cue_from):
    def images(_episode, frame):
        image = np.full((64, 64, 3), 90, np.uint8)
        image[20:40, 20:40, 0] = 255 if frame >= cue_from else 90
        return image

    return images


@pytest.fixture
def encoder():
    torch.manual_seed(0)
    return FrozenEncoder(CompactEncoder().requires_grad_(False).eval())


def test_training_takes_the_corrected_file_and_the_bundle_keeps_the_detector(tmp_path, monkeypatch):
    demos = write_dataset(tmp_path / "demos", [(JOINTS, COMMANDS)] * 2, images=film(1000))
    ((grasp, release),) = auto_keyframes([JOINTS], NAMES)
    labels, model = tmp_path / "labels.txt", tmp_path / "model"
    assert main(["events", str(demos), "--no-vision", "--save-labels", str(labels)]) == 0
    labels.write_text(labels.read_text().replace(f": {grasp} ", ": 50 ", 1))
    seen, histories = [], job.Histories

    def watched(samples, keyframes, *rest):
        seen.extend([event.step for event in events] for events in keyframes)
        return histories(samples, keyframes, *rest)

    monkeypatch.setattr(job, "Histories", watched)
    assert main(["train", str(demos), "--out", str(model), "--steps", "1", "--labels", str(labels)]) == 0
    assert seen == [[50, release], [grasp, release]]

    bundle = Bundle.load(model)
    live = Detection.of_bundle(bundle, load_encoder(bundle)).detector(
        pytest.fail
    )  # no demo showed a scene change
    assert [event.step for event in find_events(live, JOINTS)] == [grasp, release]


def test_the_scene_is_watched_if_demonstrations_show_it_change(tmp_path, encoder):
    frames = np.r_[[0] * 60, 0:300]
    dataset = Dataset(write_dataset(tmp_path, [(JOINTS[frames], COMMANDS[frames])], images=film(30)))
    settings, (keyframes,) = find_keyframes([dataset], "auto", encoder, {})
    assert settings.watch_scene
    assert [event.reason for event in keyframes] == ["the scene changed", "gripper fell", "gripper rose"]


def test_the_papers_threshold_is_refitted_unless_it_was_set(tmp_path, encoder):
    dataset = Dataset(write_dataset(tmp_path, [(JOINTS, COMMANDS)], images=film(150)))
    assert find_keyframes([dataset], "paper", encoder, {})[0].min_visual_change < 0.05
    chosen = DetectorSettings(min_visual_change=0.05)
    assert find_keyframes([dataset], chosen, encoder, {})[0] == chosen


def test_an_added_keyframe_is_not_known_before_an_earlier_one():
    labels = EpisodeLabels(None, [Event(10, 30, 1, 0, True, "", 10), Event(50, 70, 1, 0, True, "", 50)])
    corrected = labels.corrected([10, 20, 40])
    assert [(event.step, event.confirmed_step) for event in corrected.keyframes] == [
        (10, 30),
        (20, 30),
        (40, 40),
    ]
    assert corrected.events[-1].reason == "removed in the labels file"
