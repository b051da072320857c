from dataclasses import replace

import numpy as np
import pytest

from kemo_ros.data import metadata
from kemo_ros.data.dataset import Dataset
from kemo_ros.data.footage import film
from kemo_ros.data.layout import ACTION, STATE
from kemo_ros.data.schema import Schema
from kemo_ros.data.writer import DatasetWriter
from kemo_ros.errors import KemoError

# As an importer would describe it: no robot file, and actions that are not the joints.
SCHEMA = Schema("imported", 29.97, ("a", "b"), ("speed",), {"top": (32, 16)})
COLUMNS = {STATE: np.arange(80.0).reshape(40, 2), ACTION: np.arange(40.0)[:, None]}


def add(writer, columns=COLUMNS, frames=40):
    steps = (
        [np.full((16, 32, 3), 6 * step, np.uint8)] * len(writer.schema.cameras) for step in range(frames)
    )
    return writer.add("räumen, 整理", columns, film(writer.drafts, writer.schema, steps))


def test_a_dataset_without_a_robot_resumes_and_reads_back(tmp_path):
    for index in range(2):
        with DatasetWriter(tmp_path, SCHEMA) as writer:
            assert add(writer) == index
    dataset = Dataset(tmp_path)
    assert (dataset.joint_names, dataset.action_names, dataset.rate_hz) == (("a", "b"), ("speed",), 29.97)
    assert (dataset.identities, dataset.joint_units) == ({}, None)
    assert dataset.episode(1).instruction == "räumen, 整理"
    np.testing.assert_array_equal(dataset.actions(dataset.episode(1)), COLUMNS[ACTION])


@pytest.mark.parametrize("cameras", [SCHEMA.cameras, {}])
def test_lerobot_loads_a_dataset_without_a_robot_across_chunks(tmp_path, lerobot, monkeypatch, cameras):
    monkeypatch.setattr(metadata, "FILES_PER_CHUNK", 1)
    with DatasetWriter(tmp_path, replace(SCHEMA, cameras=cameras)) as writer:
        add(writer)
        add(writer)
    assert (tmp_path / "data" / "chunk-001").is_dir()
    items = lerobot.load(tmp_path)
    assert (items[ACTION].tolist(), set(items["task"])) == (2 * list(range(40)), {"räumen, 整理"})
    for name in cameras:
        np.testing.assert_allclose(items[f"observation.images.{name}"][:, 0, 0, 0], 6 * items[ACTION], atol=2)


@pytest.mark.parametrize(
    ("columns", "frames", "cause"),
    [
        (COLUMNS, 39, "episode 0 has 40 rows, but 39 frames of 'observation.images.top'"),
        (COLUMNS | {ACTION: np.zeros((39, 1))}, 40, r"'action' of episode 0 has shape \(39, 1\)"),
        (COLUMNS | {STATE: np.zeros((40, 3))}, 40, r"has shape \(40, 3\), not \(40, 2\)"),
        (
            COLUMNS | {ACTION: np.full(40, np.inf)},
            40,
            "'action' of speed is not finite in episode 0, frame 0",
        ),
        ({STATE: np.zeros((0, 2)), ACTION: np.zeros(0)}, 0, "episode 0 has 0 frames"),
    ],
)
def test_a_bad_episode_is_named_and_leaves_nothing(tmp_path, columns, frames, cause):
    with DatasetWriter(tmp_path, SCHEMA) as writer:
        with pytest.raises(KemoError, match=cause):
            add(writer, columns, frames)
        assert not any(tmp_path.rglob("*.mp4"))
        assert add(writer) == 0


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"cameras": {"top": (33, 16)}}, "camera 'top' is 33x16; video needs even sizes"),
        ({"cameras": {"/camera/top": (32, 16)}}, "cannot hold a slash"),
        ({"rate_hz": 0}, "the rate must be above 0"),
    ],
)
def test_a_schema_that_cannot_be_stored_is_refused(changes, cause):
    with pytest.raises(KemoError, match=cause):
        replace(SCHEMA, **changes)
