import itertools
import json
from pathlib import Path

import av
import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kemo_ros.data.dataset import Dataset
from kemo_ros.data.frames import Frames
from kemo_ros.data.video import VideoReader, VideoWriter
from kemo_ros.errors import FileError, KemoError


@pytest.mark.parametrize("name", ["gr1-sim-pick-place", "cr5-banana", "so101-frozen"])
def test_frames_in_any_order_equal_those_decoded_in_sequence(shared_data, name):
    dataset = Dataset(shared_data / name)
    first, episode = dataset.episodes[:2]
    path, _ = episode.videos[next(iter(dataset.cameras.values()))]
    start = first.length if name == "so101-frozen" else 0  # its episodes share a video
    indices = [5, 0, 1, 1, 9, episode.length - 1, *np.random.default_rng(0).integers(episode.length, size=12)]
    with av.open(path) as video:
        decoded = enumerate(itertools.islice(video.decode(video=0), start, start + episode.length))
        expected = {index: frame.to_ndarray(format="rgb24") for index, frame in decoded if index in indices}
    with Frames(dataset, episode) as frames:
        for index in indices:
            assert np.array_equal(frames.raw(index)[0], expected[index]), index
        assert frames.fitted(0, 32).shape == (1, 32, 32, 3)


def test_a_neighbouring_episodes_frames_are_never_returned(shared_data):
    dataset = Dataset(shared_data / "so101-frozen")
    with Frames(dataset, episode := dataset.episode(1)) as frames:
        for index in (-1, episode.length):
            with pytest.raises(KemoError, match=f"episode 1 has no frame {index}"):
                frames.raw(index)


def test_images_inside_the_table_read_as_rgb(tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
    cells = [{"bytes": cv2.imencode(".png", image[..., ::-1])[1].tobytes()}, {"bytes": b"junk"}]
    pq.write_table(pa.table({"episode_index": [0, 0], "wrist": cells}), tmp_path / "0.parquet")
    features = {"observation.state": {"dtype": "float32", "shape": [1]}, "wrist": {"dtype": "image"}}
    info = {
        "codebase_version": "v2.1",
        "fps": 10,
        "chunks_size": 1000,
        "data_path": "{episode_index}.parquet",
    }
    (tmp_path / "meta").mkdir()
    (tmp_path / "meta" / "info.json").write_text(json.dumps(info | {"features": features}))
    (tmp_path / "meta" / "episodes.jsonl").write_text('{"episode_index": 0, "length": 2}')
    dataset = Dataset(tmp_path)
    with Frames(dataset, dataset.episodes[0]) as frames:
        np.testing.assert_array_equal(frames.raw(0), [image])
        with pytest.raises(FileError, match="frame 1 of 'wrist' is not an image"):
            frames.raw(1)


@pytest.fixture
def filmed(shared_data, tmp_path):
    dataset = Dataset(shared_data / "cr5-banana")
    with Frames(dataset, dataset.episodes[0]) as frames:
        images = [frames.raw(index)[0] for index in range(60, 75)]
    writer = VideoWriter(tmp_path / "video.mp4", 30, 640, 480)
    for image in images:
        writer.write(image)
    writer.close()
    return tmp_path / "video.mp4", images


def test_real_footage_keeps_its_detail_and_colours(filmed):
    path, images = filmed
    reader = VideoReader(path, 0)
    for index in (14, 3, 9, 10):
        decoded = reader.read(index)
        assert cv2.PSNR(decoded, images[index]) > 37
        np.testing.assert_allclose(decoded.mean(axis=(0, 1)), images[index].mean(axis=(0, 1)), atol=2)
    with pytest.raises(FileError, match="has no frame 15"):
        reader.read(15)
    reader.close()


def test_a_damaged_frame_is_an_error_and_not_painted_over(filmed):
    path, _ = filmed
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 16)
        file.write(np.random.default_rng(0).bytes(path.stat().st_size // 2))
    reader = VideoReader(path, 0)
    with pytest.raises(FileError, match=r"video\.mp4: frame \d does not decode"):
        reader.read(9)
    reader.close()


def test_a_folder_may_have_a_colon_in_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    writer = VideoWriter(path := Path("demos-12:30/video.mp4"), 30, 16, 16)
    writer.write(np.zeros((16, 16, 3), np.uint8))
    writer.close()
    reader = VideoReader(path, 0)
    assert reader.read(0).shape == (16, 16, 3)
    reader.close()
