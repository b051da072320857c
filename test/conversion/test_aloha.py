import h5py
import numpy as np
import pytest
from fakes.recordings import aloha_values, assert_shows, images_of, write_aloha

from kemo_ros.data.dataset import Dataset


@pytest.mark.parametrize("compressed", [False, True])
def test_an_episode_keeps_its_values_and_colours(data, tmp_path, out, compressed):
    data.convert(write_aloha(tmp_path / "task/episode_0.hdf5", compressed=compressed), out)
    dataset = Dataset(out)
    (episode,) = dataset.episodes
    velocities = dataset.column(episode, "observation.velocity").to_pylist()
    read = [dataset.joints(episode), velocities, dataset.actions(episode)]
    np.testing.assert_array_equal(read, aloha_values(0, 12))
    assert (dataset.rate_hz, dataset.joint_names[6], episode.instruction) == (50, "left_gripper", "task")
    assert_shows(images_of(out)[:, 0], range(12))
    assert data.check(out) == []


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("action", None, "it has no 'action'"),
        ("action", np.zeros((11, 14)), "'/action' has 11 frames and 'qpos' has 12"),
        ("action", np.zeros((12, 7)), "type of 'action': float32 [7], not float32 [14]"),
        ("action", np.full((12, 14), np.inf), "is not finite"),
        ("observations/images/cam_high", np.zeros((12, 99), np.uint8), "is not an image"),
        ("observations/images/cam_high", np.zeros((12, 48, 64, 3)), "gives a float64 image"),
    ],
)
def test_a_bad_file_is_named_and_can_be_left_out(data, tmp_path, out, name, value, cause):
    write_aloha(tmp_path / "task/episode_1.hdf5")
    with h5py.File(write_aloha(tmp_path / "task/episode_4.hdf5"), "r+") as file:
        del file[name]
        if value is not None:
            file[name] = value
    refusal = data.refusal("convert", tmp_path / "task", out)
    assert "episode_4.hdf5" in refusal
    assert cause in refusal
    assert "episode_4.hdf5 is left out" in data.convert(tmp_path / "task", out, "--exclude", 4)


def test_other_arrays_are_named(data, tmp_path, out):
    with h5py.File(path := write_aloha(tmp_path / "episode_0.hdf5"), "r+") as file:
        file["observations/depth/top"] = np.zeros((12, 4, 4))
    assert "'observations/depth/top' is left out" in data.convert(path, out, "--fps", 30)
    assert Dataset(out).rate_hz == 30
