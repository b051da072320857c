import json

import av
import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest
from fakes.edits import editing_info, editing_table, table_path, video_path
from fakes.episodes import read_back, record, small_rig
from fakes.recordings import assert_shows, camera, fingerprint, images_of, joints, picture, write_bag

from kemo_ros.data.dataset import Dataset
from kemo_ros.data.recording import Recording

VERSIONS = ("v3.0", "v2.1")


@pytest.fixture(params=VERSIONS)
def export(request, data, out):
    """Converts into one version, and returns what that version's own loader yields."""
    loader = request.getfixturevalue("lerobot" if request.param == "v3.0" else "lerobot_v2")

    def run(*sources, indices=None):
        data.convert(*sources, out, "--format", request.param)
        return loader.load(out, indices)

    return run


def test_a_round_trip_through_v2_changes_nothing(data, recorded, tmp_path, out):
    source = recorded(1, 2, 3)
    before = fingerprint(source)
    assert data.convert(source, tmp_path / "v2", "--format", "v2.1") == ""
    assert data.convert(tmp_path / "v2", out) == ""
    assert fingerprint(source) == before
    assert read_back(tmp_path / "v2") == read_back(out) == [1, 2, 3]
    np.testing.assert_array_equal(images_of(out, 2), images_of(source, 2))
    assert Dataset(out).info == Dataset(source).info  # with units and identities
    assert data.check(tmp_path / "v2") == data.check(out) == []


def test_merging_renumbers_and_recording_can_go_on(data, recorded, out):
    data.convert(recorded(1, 2, 3), recorded(4, 1, 6, name="more"), out, "--exclude", "1:1, 2:2")
    with Recording(out, small_rig()) as recording:
        record(recording, 7)
    assert read_back(out) == [1, 3, 4, 1, 7]
    assert data.check(out) == []
    states = np.concatenate([Dataset(out).joints(episode) for episode in Dataset(out).episodes])
    stats = json.loads((out / "meta/stats.json").read_text())["observation.state"]
    np.testing.assert_allclose([stats["mean"], stats["std"]], [states.mean(0), states.std(0)])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda info: info.update(fps=15), "fps: 15, not 30"),
        (lambda info: info["features"]["action"]["names"].reverse(), "names of 'action': right_gripper"),
        (lambda info: info["features"]["observation.state"].update(units=["deg"] * 14), "joint units: deg"),
        (lambda info: info["features"].pop("takeover"), "it lacks takeover"),
        (lambda info: info["features"]["observation.images.overhead"].update(identity="usb"), "device of"),
    ],
)
def test_datasets_that_differ_are_not_merged(data, recorded, out, change, cause):
    with editing_info(other := recorded(2, name="other")) as info:
        change(info)
    refusal = data.refusal("convert", recorded(1), other, out)
    assert f"{other} does not match" in refusal
    assert cause in refusal


def test_a_video_that_does_not_fit_its_table_is_refused_by_episode(data, recorded, out):
    source = recorded(1, 2, 3)
    video_path(source, 1).write_bytes(video_path(source, 0).read_bytes())
    assert "episode 1 cannot be converted" in data.refusal("convert", source, out)
    data.convert(source, out, "--exclude", 1)
    assert read_back(out) == [1, 3]


@pytest.mark.parametrize(("keyframe_every", "copied"), [(7, True), (5, False)])
def test_episodes_that_share_a_video_are_copied_only_where_that_is_exact(
    data, recorded, out, keyframe_every, copied
):
    source = recorded(1, 5, 9)  # of 7 frames each
    with av.open(str(video_path(source, 0)), "w") as file:
        settings = f"keyint={keyframe_every}:scenecut=0:bframes=2:b-adapt=0:qp=10"
        stream = file.add_stream("libx264", 30, {"x264-params": settings}, width=64, height=48)
        for frame in range(21):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture(frame))))
        file.mux(stream.encode())
    key = "videos/observation.images.overhead"
    for episode, path in enumerate(sorted(source.glob("meta/episodes/*/*"))):
        with editing_table(path) as entry:
            entry[f"{key}/file_index"], entry[f"{key}/from_timestamp"] = [0], [episode * 7 / 30]
            entry[f"{key}/to_timestamp"] = [(episode + 1) * 7 / 30]
    assert ("is encoded again" not in data.convert(source, out, "--format", "v2.1", "--exclude", 0)) == copied
    for episode in (1, 2):
        images = images_of(out, episode - 1)[:, 0]
        assert_shows(images, range(7 * episode, 7 * episode + 7))
        assert not copied or np.array_equal(images, images_of(source, episode)[:, 0])
    assert data.check(out) == []


def test_what_cannot_be_carried_is_named(data, recorded, out):
    source = recorded(1)
    (source / "meta/notes.txt").write_text("")
    with editing_table(table_path(source, 0)) as columns:
        columns["undeclared"] = columns["index"]
    with editing_table(next(source.glob("meta/episodes/*/*"))) as entry:
        entry["success"] = [True]
    notes = data.convert(source, out)
    assert all(name in notes for name in ("meta/notes.txt", "undeclared", "success"))


def test_lerobot_loads_a_merge_frame_for_frame(export, recorded, lerobot):
    sources = recorded(1, 2), recorded(3, name="more")
    items, originals = export(*sources), [lerobot.load(source) for source in sources]
    for key in ("observation.state", "action", "takeover", "task", "observation.images.overhead"):
        np.testing.assert_array_equal(items[key], np.concatenate([it[key] for it in originals]))
    assert items["index"].tolist() == list(range(33))
    np.testing.assert_allclose(items["stats/action/mean"], items["action"].mean(0), rtol=1e-5)


def test_lerobot_loads_an_imported_bag(export, tmp_path):
    items = export(write_bag(tmp_path / "bag", joints("/joint_states"), camera("/top/image_raw")))
    assert_shows(items["observation.images.top"].transpose(0, 2, 3, 1), range(21))
    np.testing.assert_allclose(items["observation.state"][:, 0], items["timestamp"], atol=1e-6)


def test_extra_columns_and_tasks_that_change_survive(export, recorded):
    source = recorded(1, 2)
    extras = {
        "force": ({"dtype": "float64", "shape": [2]}, lambda frame: [frame, 0.1]),
        "speech": ({"dtype": "string", "shape": [1]}, lambda frame: f"é{frame}"),
        "grid": ({"dtype": "float32", "shape": [2, 2]}, lambda frame: [[frame, 1.0], [2.0, 3.0]]),
        "wrist_image": (
            {"dtype": "image", "shape": [48, 64, 3]},
            lambda frame: {"bytes": cv2.imencode(".png", picture(frame)[..., ::-1])[1].tobytes(), "path": ""},
        ),
    }
    with editing_info(source) as info:
        info["features"] |= {key: feature | {"names": None} for key, (feature, _) in extras.items()}
    for episode in (0, 1):
        with editing_table(table_path(source, episode)) as columns:
            columns |= {key: list(map(value, columns["index"])) for key, (_, value) in extras.items()}
            columns["task_index"][-1] = 1 - episode
    items = export(source)
    assert items["task"].tolist() == ["task 1"] * 6 + ["task 2"] * 11 + ["task 1"]
    for key in ("force", "grid"):
        np.testing.assert_allclose(items[key], [extras[key][1](frame) for frame in range(18)])
    assert items["speech"].tolist() == [f"é{frame}" for frame in range(18)]
    assert_shows(items["wrist_image"].transpose(0, 2, 3, 1), range(18))


@pytest.mark.parametrize("name", ["cr5-banana", "gr1-sim-pick-place", "so101-frozen"])
def test_lerobot_loads_real_recordings(export, shared_data, out, name):
    source = Dataset(shared_data / name)
    last, total = source.episodes[-1], sum(episode.length for episode in source.episodes)
    rows = list(range(total - last.length, total, step := (last.length - 1) // 4))
    items = export(source.root, indices=rows)
    assert (items["num_frames"], set(items["task"])) == (total, {last.instruction})
    np.testing.assert_allclose(items["action"], source.actions(last)[::step], atol=1e-6)
    images = images_of(source.root, last.index, step)
    np.testing.assert_array_equal(images_of(out, last.index, step), images)
    (key,) = source.cameras.values()
    assert np.abs(items[key].transpose(0, 2, 3, 1) - images[:, 0].astype(int)).mean() < 1
    assert (out / "LICENSE").read_bytes() == (source.root / "LICENSE").read_bytes()


def test_gr00t_annotations_and_timestamps_keep_their_meaning(data, shared_data, out):
    source = Dataset(shared_data / "gr1-sim-pick-place")
    assert "egoview' has no video files" in data.convert(source.root, out, "--exclude", "0-2")
    rows, tasks = pq.read_table(table_path(out, 0)).to_pydict(), Dataset(out).tasks
    assert {tasks[task] for task in rows["annotation.human.validity"]} == {"valid"}
    assert tasks[rows["annotation.human.action.task_description"][0]] == source.episode(3).instruction
    assert rows["source_timestamp"] == source.column(source.episode(3), "timestamp").to_pylist()
    assert (out / "meta/modality.json").exists()
