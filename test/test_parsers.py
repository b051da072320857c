"""Properties of the parsers and converters that we wrote."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import yaml
from fakes.demonstrations import write_dataset
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from kemo_ros.cli.main import main
from kemo_ros.data.dataset import Dataset
from kemo_ros.errors import FileError, KemoError
from kemo_ros.files import inside
from kemo_ros.images import rgb_of
from kemo_ros.labelling.labels_file import read_labels
from kemo_ros.robot import Robot
from kemo_ros.runtime.bundle import Manifest
from kemo_ros.training.config import TrainingConfig

SAMPLES = Path(__file__).parent / "formats" / "1"
quick = settings(derandomize=True, database=None, deadline=None, max_examples=100)
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
VALUES = st.recursive(
    LEAVES, lambda it: st.lists(it, max_size=3) | st.dictionaries(st.text(max_size=4), it, max_size=2)
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers")


def with_one_value_changed(document, data):
    keys = (
        list(document)
        if isinstance(document, dict)
        else range(len(document))
        if isinstance(document, list)
        else ()
    )
    if not keys or data.draw(st.integers(0, 4)) == 4:
        return data.draw(VALUES)
    key = data.draw(st.sampled_from(keys))
    document[key] = with_one_value_changed(document[key], data)
    return document


@pytest.mark.parametrize(
    ("kind", "name"),
    [(Robot, "rig.yaml"), (TrainingConfig, "training.yaml"), (Manifest, "bundle/manifest.json")],
)
@quick
@given(st.data())
def test_any_value_in_a_settings_file_is_read_or_gets_an_error_that_names_the_file(folder, kind, name, data):
    path, (load, dump) = (
        folder / Path(name).name,
        (json.loads, json.dumps) if "json" in name else (yaml.safe_load, yaml.safe_dump),
    )
    path.write_text(dump(with_one_value_changed(load((SAMPLES / name).read_text()), data)))
    try:
        read = kind.read(path)
    except FileError as error:
        read = error
    assert isinstance(read, kind) or str(read).startswith(f"{path}: ")


@quick
@given(st.data())
def test_any_value_in_a_datasets_info_gives_its_joints_or_our_error(folder, data):
    root = shutil.copytree(SAMPLES / "dataset", folder / "dataset", dirs_exist_ok=True)
    info = with_one_value_changed(json.loads((root / "meta/info.json").read_text()), data)
    (root / "meta/info.json").write_text(json.dumps(info))
    with suppress(KemoError):
        dataset = Dataset(root)
        assert set(dataset.cameras) <= {"top"}
        assert dataset.joints(dataset.episodes[0]).ravel().tolist() == list(range(20))


@quick
@given(
    st.lists(st.integers(0, 9)),
    st.sampled_from([" ", ", ", "\t", " ,"]),
    st.sampled_from(["\n", "\r\n"]),
    st.text(),
)
def test_labels_read_alike_however_they_are_typed(folder, frames, separator, ending, comment):
    *head, line = (SAMPLES / "labels.txt").read_text().splitlines()
    line = f"{line.partition(':')[0]}: {separator.join(map(str, frames))} # {' '.join(comment.split())}"
    (folder / "labels.txt").write_bytes(ending.join([*head, line]).encode("utf-8-sig", "replace"))
    assert read_labels(folder / "labels.txt", Dataset(SAMPLES / "dataset"), "auto") == {
        0: sorted(set(frames))
    }


@quick
@given(st.lists(st.sampled_from(["..", ".", "", "a", "up", "..."]), max_size=5))
def test_no_name_leads_outside_its_folder(folder, parts):
    (root := folder / "root").mkdir(exist_ok=True)
    with suppress(FileExistsError):
        (root / "up").symlink_to("..")
    with suppress(FileError):
        assert inside(root, "/".join(parts)).resolve().is_relative_to(root)


@quick
@given(
    arrays(np.uint8, st.tuples(st.integers(1, 5), st.integers(1, 5), st.just(3))),
    st.sampled_from(["rgb8", "bgr8", "rgba8", "bgra8"]),
    st.integers(0, 5),
)
def test_an_image_survives_any_channel_order_and_row_padding(image, encoding, padding):
    height, width = image.shape[:2]
    planes = [
        image[..., "rgb".index(it)] if it != "a" else np.zeros_like(image[..., 0]) for it in encoding[:-1]
    ]
    rows = np.pad(np.stack(planes, -1).reshape(height, -1), ((0, 0), (0, padding)))
    np.testing.assert_array_equal(rgb_of(rows.tobytes(), encoding, width, height, rows.shape[1]), image)


@settings(quick, max_examples=5)
@given(
    st.lists(
        arrays(np.float32, st.tuples(st.integers(1, 6), st.just(2)), elements=st.floats(-9, 9, width=32)),
        min_size=1,
        max_size=3,
    ),
    st.text(st.characters(codec="utf-8"), min_size=1, max_size=9).filter(str.strip),
)
def test_converting_there_and_back_keeps_every_value(tmp_path_factory, episodes, task):
    root = tmp_path_factory.mktemp("converted")
    write_dataset(root / "first", [(it, -it) for it in episodes], ["turn", "gripper"], task=task)
    for source, target, version in (("first", "second", "v3.0"), ("second", "third", "v2.1")):
        assert main(["data", "convert", str(root / source), str(root / target), "--format", version]) == 0
    dataset = Dataset(root / "third")
    for episode, joints in zip(dataset.episodes, episodes, strict=True):
        assert episode.instruction == task
        np.testing.assert_array_equal(dataset.joints(episode), joints)
        np.testing.assert_array_equal(dataset.actions(episode), -joints)
