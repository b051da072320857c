import json
import logging

import numpy as np
import pytest
from fakes.demonstrations import NAMES, pick_and_place, write_dataset

from kemo_ros.data.dataset import Dataset
from kemo_ros.data.frames import Frames
from kemo_ros.errors import FileError
from kemo_ros.events.detector import Event
from kemo_ros.events.settings import DetectorSettings
from kemo_ros.training.batches import prefetch
from kemo_ros.training.draw import Draw
from kemo_ros.training.frame_cache import FrameCache, ImageCache
from kemo_ros.training.keyframe_cache import cached_keyframes
from kemo_ros.training.loader import Loader
from kemo_ros.training.samples import Recordings, Samples

STEPS, EPISODES = 12, 5


def record(root, task, shift=0, names=NAMES, episodes=EPISODES):
    """Each joint and image tells its task, episode and frame."""
    order = [NAMES.index(name) for name in names]
    joints = [
        (shift + 20 * episode + np.arange(STEPS)[:, None] + np.arange(7) / 8)[:, order]
        for episode in range(episodes)
    ]

    def images(episode, frame):
        return np.full((12, 16, 3), (0, 255, shift + 20 * episode + frame), np.uint8)  # BGR

    return Dataset(write_dataset(root, [(it, it + 1) for it in joints], names, task=task, images=images))


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loader")
    datasets = [record(folder / "a", "stack"), record(folder / "b", "cover", 100, NAMES[::-1])]
    return Samples(datasets, chunk_s=4 / 30, sample_every_s=1 / 30, held_out_share=0.2)


def test_a_sample_is_one_moment_of_one_of_the_datasets(samples, tmp_path):
    loader = Loader(samples, images=ImageCache(tmp_path / "images", samples, samples.all_frames, 32))
    for batch in prefetch(loader, (Draw((0, step), range(40)) for step in range(6)), workers=2):
        joints = samples.joints[batch["frames"]]
        moment = joints[:, 0]
        np.testing.assert_allclose(joints - moment[:, None], [np.arange(7) / 8] * 40)
        assert batch["instructions"] == ["cover" if it >= 100 else "stack" for it in moment]
        assert set(batch["instructions"]) == {"cover", "stack"}
        assert batch["images"].shape == (40, 1, 32, 32, 3)
        np.testing.assert_allclose(batch["images"][:, 0, 16, 16], np.c_[moment, [[255, 0]] * 40], atol=2)
        ahead = np.minimum(np.arange(4), STEPS - 1 - moment[:, None] % 20)  # the last action is held
        positions = samples.normalisation.positions(batch["actions"], joints)
        np.testing.assert_allclose(positions, joints[:, None] + 1 + ahead[..., None], atol=1e-4)


def test_whole_episodes_of_each_dataset_are_held_out_of_training_and_its_statistics(samples):
    def episodes(held_out):
        frames = Loader(samples)(Draw((0, 0), range(500), held_out))["frames"]
        return set(samples.joints[frames, 0] // 20)

    assert episodes(True) == {2, 7}
    assert episodes(False) == set(range(10)) - {2, 7}
    trained = [20 * episode + frame for episode in episodes(False) for frame in range(STEPS)]
    assert samples.normalisation.joint_std[0] == pytest.approx(np.std(trained))


def test_too_few_episodes_are_all_trained_on(samples):
    assert not len(Samples(samples.datasets, 0.1, 0.1, 0.05).held_out_frames)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"fps": 50}, "has fps 50.0, but .* has 30.0"), ({"robot_type": "yam"}, "the robot yam")],
)
def test_another_robots_dataset_is_refused(samples, tmp_path, change, cause):
    info = record(tmp_path, "stack", episodes=1).info
    (tmp_path / "meta/info.json").write_text(json.dumps(info | change))
    with pytest.raises(FileError, match=cause):
        Samples([samples.dataset, Dataset(tmp_path)], 0.1, 0.1)


def test_a_dataset_cannot_be_given_twice(samples):
    with pytest.raises(FileError, match="is given twice"):
        Samples([samples.dataset, Dataset(samples.dataset.root)], 0.1, 0.1)


def test_a_cache_is_filled_once_and_only_for_the_same_data(samples, tmp_path):
    converted = []

    def cache(recordings, frames=(3, 70)):
        def convert(images):
            converted.extend(images[:, 0, 4, 4, 0].nonzero()[0])
            return images[:, :, 4, 4].astype(np.float16)

        return FrameCache(tmp_path / "tokens", recordings, frames, 8, convert)

    assert cache(samples)[np.array([70, 3, 70])][:, 0, 0].tolist() == [110, 3, 110]
    assert cache(samples)[70].tolist() == [[110, 255, 0]]
    assert len(converted) == 2
    assert cache(Recordings(samples.datasets[::-1], 0.1))[70][0, 0] == 10
    with pytest.raises(IndexError, match=r"not cached: frames \[4\]"):
        cache(samples)[4]
    (cache(samples).folder / "records").write_bytes(b"cut")
    with pytest.raises(FileError, match="is damaged"):
        cache(samples)


def test_keyframes_are_found_once(tmp_path):
    found = (
        DetectorSettings(peak_s=0.5),
        [[Event(np.int64(3), 5, np.float32(0.5), 0.25, True, "peak", 3)], []],
    )
    assert cached_keyframes(tmp_path, "these", lambda: found) == found
    assert cached_keyframes(tmp_path, "these", pytest.fail) == found
    assert cached_keyframes(tmp_path, "others", lambda: (found[0], []))[1] == []


def test_still_joints_are_named(tmp_path, caplog):
    joints, commands = pick_and_place()
    joints[:, 2] = commands[:, 2] = 0.4
    root = write_dataset(tmp_path, [(joints, commands)], images=lambda *_: np.zeros((2, 2, 3), np.uint8))
    with caplog.at_level(logging.WARNING):
        Samples([Dataset(root)], 0.8, 0.1).announce()
    assert caplog.messages[-1].endswith(": joint3")


def test_a_real_recording_in_which_nothing_moves_gives_finite_samples(shared_data):
    samples = Samples([Dataset(shared_data / "so101-frozen")], 0.8, 0.1)
    assert samples.nearly_constant == list(samples.dataset.joint_names)
    batch = Loader(samples)(Draw((0, 0), range(64)))
    assert max(np.abs(batch[name]).max() for name in ("joints", "actions")) < 1


def test_cached_real_images_are_close_to_the_decoded_ones(shared_data, tmp_path):
    dataset, frames = Dataset(shared_data / "cr5-banana"), np.array([0, 90, 150])
    cached = ImageCache(tmp_path / "images", Recordings([dataset], 0.1), frames, 224)[frames]
    with Frames(dataset, dataset.episodes[0]) as video:
        error = cached.astype(float) - [video.fitted(frame, 224) for frame in frames]
    assert 20 * np.log10(255 / np.sqrt(np.mean(error**2))) > 40
