import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kemo_ros.data.dataset import Dataset
from kemo_ros.data.frames import Frames
from kemo_ros.data.layout import ACTION, INFO, STATE
from kemo_ros.errors import FileError, KemoError

V20, V21, V30 = "gr1-sim-pick-place", "cr5-banana", "so101-frozen"
TABLE = "data/chunk-000/episode_000000.parquet"
VIDEO = "videos/chunk-000/observation.images.top/episode_000000.mp4"
LIST = "meta/episodes.jsonl"


@pytest.mark.parametrize(
    ("name", "rate_hz", "episodes", "frames", "widths", "camera"),
    [
        (V20, 20, 5, 2096, (44, 44), "ego_view"),
        (V21, 10, 6, 1332, (6, 7), "top"),
        (V30, 30, 6, 1782, (6, 6), "wrist"),
    ],
)
def test_public_datasets_match_their_tables(shared_data, name, rate_hz, episodes, frames, widths, camera):
    dataset = Dataset(shared_data / name)
    assert (dataset.rate_hz, len(dataset.episodes), list(dataset.cameras)) == (rate_hz, episodes, [camera])
    assert (len(dataset.joint_names), len(dataset.action_names)) == widths
    assert (dataset.identities, dataset.joint_units) == ({}, None)
    rows = [row for path in dataset.root.glob("data/*/*.parquet") for row in pq.read_table(path).to_pylist()]
    assert sum(episode.length for episode in dataset.episodes) == len(rows) == frames
    for episode in dataset.episodes:
        own = [row for row in rows if row["episode_index"] == episode.index]
        assert dataset.joints(episode).tolist() == [row[STATE] for row in own]
        assert dataset.actions(episode).tolist() == [row[ACTION] for row in own]
        assert not dataset.perturbed(episode).any()


@pytest.mark.parametrize("name", [V20, V21])
def test_v2_instructions_are_those_that_the_rows_point_to(shared_data, name):
    dataset = Dataset(shared_data / name)
    lines = (dataset.root / "meta" / "tasks.jsonl").read_text().splitlines()
    tasks = {row["task_index"]: row["task"] for row in map(json.loads, lines)}
    for episode in dataset.episodes:
        assert episode.instruction == tasks[pq.read_table(episode.table)["task_index"][0].as_py()]


def test_v3_matches_lerobot_at_the_ends_of_each_episode(shared_data, lerobot):
    dataset, start = Dataset(shared_data / V30), 0
    for episode in dataset.episodes:
        indices = [0, episode.length - 1]
        items = lerobot.load(dataset.root, [start + index for index in indices])
        assert set(items["task"]) == {episode.instruction}
        np.testing.assert_array_equal(dataset.joints(episode)[indices], items[STATE])
        with Frames(dataset, episode) as frames:
            images = np.array([frames.raw(index)[0] for index in indices])
        np.testing.assert_array_equal(images, items["observation.images.wrist"].transpose(0, 2, 3, 1))
        start += episode.length


def test_an_unknown_episode_is_named(shared_data):
    with pytest.raises(KemoError, match="has no episode 6; it holds 0 to 5"):
        Dataset(shared_data / V21).episode(6)


def test_other_folders_are_named(shared_data, tmp_path):
    with pytest.raises(FileError, match="droid-franka: is not a LeRobot dataset"):
        Dataset(shared_data / "droid-franka")
    with pytest.raises(FileError, match="typo: does not exist"):
        Dataset(tmp_path / "typo")


def copy_of(source, tmp_path):
    root = shutil.copytree(source.resolve(), tmp_path / source.name, copy_function=shutil.copyfile)
    for folder in (root, *(path for path in root.rglob("*") if path.is_dir())):
        folder.chmod(0o755)
    return root


def rewrite(path, change):
    """Replace a link with its target's changed bytes, or with nothing."""
    content = change(path.read_bytes())
    path.unlink()
    if content is not None:
        path.write_bytes(content)


def info(**changes):
    return lambda content: json.dumps(json.loads(content) | changes).encode()


def table(change):
    def apply(content):
        sink = pa.BufferOutputStream()
        pq.write_table(change(pq.read_table(pa.BufferReader(content))), sink)
        return sink.getvalue().to_pybytes()

    return apply


def states(*first):
    def change(rows):
        column = [*first, *rows[STATE].to_pylist()[len(first) :]]
        return rows.drop_columns(STATE).append_column(STATE, pa.array(column))

    return table(change)


def half(content):
    return content[: len(content) // 2]


def read_first_episode(root):
    dataset = Dataset(root)
    episode = dataset.episodes[0]
    with Frames(dataset, episode) as frames:
        return dataset.joints(episode), frames.raw(episode.length - 1)[0]


@pytest.mark.parametrize(
    ("name", "file", "change", "cause"),
    [
        (V21, INFO, half, "is damaged"),
        (V21, INFO, lambda _: b"[]", "is damaged"),
        (V21, INFO, info(codebase_version="v1.6"), "is LeRobot v1.6; we read v2.0, v2.1, v3.0"),
        (V21, INFO, info(fps=0), "fps must be above 0"),
        (V21, INFO, info(features={}), "has no entry 'observation.state'"),
        (V21, INFO, info(chunks_size=0), "is damaged"),
        (V21, INFO, info(data_path="{nothing}"), "has no entry 'nothing'"),
        (V21, LIST, lambda _: None, "is missing"),
        (V21, LIST, lambda lines: lines[:-10], "is damaged"),
        (V21, LIST, lambda lines: lines.partition(b"\n")[0], "lists 1 episodes, but meta/info.json says 6"),
        (V21, LIST, lambda lines: lines + lines, "lists episode 0 twice"),
        (
            V21,
            LIST,
            lambda lines: lines.replace(b'"length": ', b'"length": -'),
            "gives episode 0 a length of -",
        ),
        (V21, TABLE, lambda _: None, "is missing"),
        (V21, TABLE, half, "is damaged"),
        (V21, TABLE, table(lambda rows: rows.slice(0, 5)), "holds 5 rows of episode 0"),
        (V21, TABLE, table(lambda rows: rows.drop_columns(STATE)), "has no entry 'observation.state'"),
        (V21, TABLE, table(lambda rows: rows.drop_columns("episode_index")), "has no entry 'episode_index'"),
        (V21, TABLE, states([0.0] * 5, [0.0] * 7), "does not hold 6 values in every row"),
        (V21, TABLE, states(None), "does not hold 6 values in every row"),
        (V21, TABLE, states([0.0] * 6, [np.nan] * 6), "is not finite in episode 0, frame 1"),
        (V21, VIDEO, lambda _: None, "is missing"),
        (V21, VIDEO, lambda _: b"", "is not a readable video"),
        (V21, VIDEO, half, "is not a readable video|has no frame|does not decode"),
        (V30, "meta/episodes/chunk-000/file-000.parquet", half, "is damaged"),
        (V30, "data/chunk-000/file-000.parquet", lambda content: content[:-8], "is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_one_line_with_the_file_and_cause(shared_data, tmp_path, name, file, change, cause):
    root = copy_of(shared_data / name, tmp_path)
    rewrite(root / file, change)
    with pytest.raises(FileError, match=cause) as caught:
        read_first_episode(root)
    (line,) = str(caught.value).splitlines()
    assert line.startswith(f"{root / file}: ")


def test_a_path_out_of_the_dataset_is_refused(shared_data, tmp_path):
    root = copy_of(shared_data / V21, tmp_path)
    rewrite(root / INFO, info(data_path="../other.parquet"))
    with pytest.raises(FileError, match="leads outside this folder"):
        Dataset(root)


@pytest.mark.parametrize("name", ["meta/info.json", "meta/episodes.jsonl", "data", "videos/chunk-000"])
def test_a_link_out_of_the_dataset_is_refused_but_one_within_it_is_not(shared_data, tmp_path, name):
    root = copy_of(shared_data / V21, tmp_path)
    (root / name).symlink_to((root / name).rename(root / "moved"))
    read_first_episode(root)
    (root / "moved").symlink_to((root / "moved").rename(tmp_path / "elsewhere"))
    with pytest.raises(FileError, match=f"is a link to {tmp_path}/elsewhere"):
        read_first_episode(root)


@pytest.mark.parametrize("template", ["{episode_index:>9999999999}", "{episode_index.real}"])
def test_a_path_template_is_only_names_and_padding(shared_data, tmp_path, template):
    root = copy_of(shared_data / V21, tmp_path)
    rewrite(root / INFO, info(data_path=template))
    with pytest.raises(FileError, match="data_path is not a path with fields"):
        Dataset(root)


def test_metadata_saved_by_a_windows_editor_reads_the_same(shared_data, tmp_path):
    root = copy_of(shared_data / V21, tmp_path)
    for file in (INFO, LIST):
        rewrite(root / file, lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n") + b"\r\n")
    np.testing.assert_equal(read_first_episode(root), read_first_episode(shared_data / V21))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (list("abcdef"), "abcdef"),
        ({"motors": list("abcdef")}, "abcdef"),
        ([list("abcdef")], "abcdef"),
        (dict(zip("abcdef", range(5, -1, -1), strict=True)), "fedcba"),
        (["state"], [f"joint_{index}" for index in range(6)]),
        (None, [f"joint_{index}" for index in range(6)]),
    ],
)
def test_every_style_of_joint_names_reads(shared_data, tmp_path, names, expected):
    root = copy_of(shared_data / V21, tmp_path)
    features = json.loads((root / INFO).read_text())["features"]
    features[STATE]["names"] = names
    rewrite(root / INFO, info(features=features))
    assert Dataset(root).joint_names == tuple(expected)
