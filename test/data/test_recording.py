import json
import shutil
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from fakes.episodes import read_back, record, rows, small_rig

from kemo_ros.data import recording as recording_module
from kemo_ros.data.dataset import Dataset
from kemo_ros.data.layout import CAPTURE_TIME, INFO
from kemo_ros.data.recording import Recording
from kemo_ros.data.video import VideoWriter
from kemo_ros.errors import FileError, KemoError
from kemo_ros.robot import Robot


@pytest.fixture
def recording(tmp_path):
    with Recording(tmp_path, small_rig()) as recording:
        yield recording


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def wait_until(condition):
    deadline_s = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.001)


def test_every_frame_of_two_runs_loads_as_recorded(tmp_path, any_read_back):
    for numbers, before in (((3, 1), 0), ((3, 2), 2)):
        with Recording(tmp_path, small_rig()) as recording:
            assert recording.episodes == before
            assert [record(recording, number).index for number in numbers] == [before, before + 1]
            assert recording.episodes == before + 2
    assert any_read_back(tmp_path) == [3, 1, 3, 2]
    assert json.loads((tmp_path / INFO).read_text())["total_tasks"] == 3


def test_lerobot_gets_the_statistics_of_all_runs(tmp_path, lerobot):
    for number in (1, 2, 3):
        with Recording(tmp_path, small_rig()) as recording:
            record(recording, number)
    items = lerobot.load(tmp_path)
    for key in ("observation.state", "action"):
        values = items[key].astype(np.float64)
        expected = {"min": values.min(0), "max": values.max(0), "mean": values.mean(0), "std": values.std(0)}
        expected |= {
            f"q{percent:02}": np.percentile(values, percent, axis=0) for percent in (1, 10, 50, 90, 99)
        }
        for name, figures in expected.items():
            np.testing.assert_allclose(items[f"stats/{key}/{name}"], figures, atol=1e-6)
    first_frames = np.array([rows(number)[0].images[0] for number in (1, 2, 3)])
    colours = items["stats/observation.images.overhead/mean"]
    np.testing.assert_allclose(colours, first_frames.mean(axis=(0, 1, 2)).reshape(3, 1, 1) / 255)


def test_frames_are_encoded_while_recording_so_that_saving_encodes_none(recording, monkeypatch):
    encoded, write = [], VideoWriter.write
    monkeypatch.setattr(VideoWriter, "write", lambda self, image: encoded.append(write(self, image)))
    take = recording.begin("task 3")
    for row in rows(3):
        take.add(row)
    wait_until(lambda: len(encoded) == 2 * take.frames)
    assert take.backlog == 0
    assert 2 * take.save().frames == len(encoded)


def test_a_late_episode_costs_no_more_than_an_early_one(tmp_path, recording):
    """It needs none of the earlier episodes' files, and writes as much as they did."""
    written = []
    for index in range(12):
        before = contents(tmp_path)
        assert record(recording, 1).index == index
        written.append(
            sum(len(data) for path, data in contents(tmp_path).items() if before.get(path) != data)
        )
        for path in tmp_path.rglob("file-*"):
            path.unlink()
    assert max(written) < 1.01 * written[0]


def test_true_capture_times_are_kept_and_a_slow_loop_is_reported(tmp_path, recording):
    stamps_ns = [step * 50_000_000 for step in range(11)]
    steps = [
        replace(row, joints_stamp_ns=stamp_ns, image_stamps_ns=[stamp_ns, stamp_ns // 10**8 * 10**8])
        for row, stamp_ns in zip(rows(2), stamps_ns, strict=True)
    ]
    summary = record(recording, 2, steps)
    assert {name: camera.rate_hz for name, camera in summary.cameras.items()} == {
        "overhead": 20,
        "left_wrist": 10,
    }
    assert (summary.frames, summary.dropped_frames, summary.cameras["overhead"].dropped_frames) == (11, 10, 0)
    dataset = Dataset(tmp_path)
    assert [row[1] for row in dataset.column(dataset.episodes[0], CAPTURE_TIME).to_pylist()] == stamps_ns


def test_identities_and_units_are_stored(tmp_path, recording):
    record(recording, 0)
    dataset = Dataset(tmp_path)
    assert dataset.identities == small_rig().identities
    assert dataset.joint_units == (*["rad"] * 6, "opening") * 2


def test_cameras_that_traded_places_are_refused_at_resume(tmp_path, monkeypatch):
    monkeypatch.setattr(Robot, "identities", {"overhead": "serial 11", "left_wrist": "serial 22"})
    with Recording(tmp_path, small_rig()) as recording:
        record(recording, 0)
    monkeypatch.setattr(Robot, "identities", {"overhead": "serial 22", "left_wrist": "serial 11"})
    with pytest.raises(
        FileError, match="device of camera 'overhead': serial 11 in the dataset, serial 22 now"
    ):
        Recording(tmp_path, small_rig())


def changed_joint(**changes):
    first, *others = small_rig().joints
    return {"joints": (first.model_copy(update=changes), *others)}


@pytest.mark.parametrize(
    ("changes", "difference"),
    [
        ({"name": "other"}, "robot: sim in the dataset, other now"),
        ({"step_rate_hz": 50}, "rate: 30 Hz in the dataset, 50 Hz now"),
        (changed_joint(name="waist"), "joints: left_joint1, .* in the dataset, waist, left_joint2"),
        (changed_joint(unit="m"), "unit of 'left_joint1': rad in the dataset, m now"),
        ({"cameras": small_rig().cameras[:1]}, "cameras: overhead, left_wrist in the dataset, overhead now"),
        (
            {"cameras": small_rig(32, 48).cameras},
            "size of camera 'overhead': 64x48 in the dataset, 32x48 now",
        ),
    ],
)
def test_a_different_rig_is_refused_with_the_difference(tmp_path, changes, difference):
    with Recording(tmp_path, small_rig()) as recording:
        record(recording, 0)
    before = contents(tmp_path)
    with pytest.raises(FileError, match=f"different rig; {difference}"):
        Recording(tmp_path, small_rig().model_copy(update=changes))
    assert contents(tmp_path) == before
    Recording(tmp_path, small_rig()).close()


def test_a_run_that_saved_nothing_does_not_bind_the_folder_to_its_rig(tmp_path):
    Recording(tmp_path, Robot.load()).close()
    with Recording(tmp_path, small_rig()) as recording:
        record(recording, 0)
    assert read_back(tmp_path) == [0]


def test_a_second_recorder_is_refused_and_disturbs_nothing(tmp_path, recording):
    take = recording.begin("task 1")
    for row in rows(1):
        take.add(row)
    wait_until(lambda: len(list(tmp_path.rglob("*.mp4"))) == 2)
    with pytest.raises(FileError, match="is being written by another recorder"):
        Recording(tmp_path, small_rig())
    take.save()
    assert read_back(tmp_path) == [1]


@pytest.mark.parametrize(
    ("root", "cause"),
    [(".", "is not a dataset"), ("notes.txt", "is not a dataset"), ("notes.txt/demos", "cannot be written")],
)
def test_a_place_that_is_something_else_is_refused_untouched(tmp_path, root, cause):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileError, match=cause):
        Recording(tmp_path / root, small_rig())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("notes.txt", "mine")]


def test_another_tools_dataset_is_refused_untouched(tmp_path, shared_data):
    root = shutil.copytree(shared_data / "so101-frozen", tmp_path / "theirs")
    before = contents(root)
    with pytest.raises(FileError, match="another tool wrote"):
        Recording(root, small_rig())
    assert contents(root) == before


@pytest.mark.parametrize("total", [0, 1, 3])
def test_a_dataset_whose_episode_count_was_edited_is_refused_untouched(tmp_path, total):
    with Recording(tmp_path, small_rig()) as recording:
        record(recording, 0)
        record(recording, 4)
    (tmp_path / INFO).write_text(
        json.dumps(json.loads((tmp_path / INFO).read_text()) | {"total_episodes": total})
    )
    before = contents(tmp_path)
    with pytest.raises(FileError, match="was changed by another tool"):
        Recording(tmp_path, small_rig())
    assert contents(tmp_path) == before


def test_discarded_and_unfinished_takes_leave_nothing(tmp_path):
    threads = threading.active_count()
    with Recording(tmp_path, small_rig()) as recording:
        record(recording, 0)
        before = contents(tmp_path)
        recording.begin("empty").discard()
        (take := recording.begin("discarded")).add(rows(1)[0])
        take.discard()
        assert contents(tmp_path) == before
        recording.begin("unfinished").add(rows(1)[0])
    assert contents(tmp_path).items() <= before.items()
    assert read_back(tmp_path) == [0]
    assert threading.active_count() <= threads


def test_calls_out_of_order_are_refused(recording):
    take = recording.begin("task 0")
    with pytest.raises(KemoError, match="save or discard it first"):
        recording.begin("task 1")
    with pytest.raises(KemoError, match="has no steps"):
        take.save()
    with pytest.raises(KemoError, match="already been saved or discarded"):
        take.add(rows(0)[0])
    recording.close()
    with pytest.raises(KemoError, match="has been closed"):
        recording.begin("task 1")


@pytest.fixture
def stalled_encoders(monkeypatch):
    """Encoders wait until this is set."""
    go, write = threading.Event(), VideoWriter.write
    monkeypatch.setattr(VideoWriter, "write", lambda self, image: go.wait(60) and write(self, image))
    yield go
    go.set()


def test_the_caller_may_reuse_its_arrays(tmp_path, recording, stalled_encoders):
    take = recording.begin("task 1")
    for row in rows(1):
        take.add(row)
        row.joints[:], row.action[:], row.images[:] = 0, 0, 0
    stalled_encoders.set()
    take.save()
    assert read_back(tmp_path) == [1]


def test_a_stalled_encoder_is_an_error_and_the_steps_before_it_can_be_saved(
    tmp_path, recording, stalled_encoders, monkeypatch
):
    first, *others = rows(1)
    monkeypatch.setattr(recording_module, "MAX_BACKLOG_BYTES", len(others) * first.images.nbytes)
    take = recording.begin("task 1")
    take.add(first)
    wait_until(lambda: take.backlog == 0)
    for row in others:
        take.add(row)
    with pytest.raises(KemoError, match="encoding camera 'overhead' fell 6 frames behind at step 7"):
        take.add(first)
    stalled_encoders.set()
    wait_until(lambda: take.backlog == 0)
    with pytest.raises(KemoError, match="fell 6 frames behind"):  # or the episode would have a gap
        take.add(first)
    take.save()
    assert read_back(tmp_path) == [1]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"joints": np.zeros(13)}, "13 positions for 14 joints"),
        ({"action": np.array([0, np.nan, *[0] * 12])}, "the action of left_joint2 is not finite at step 3"),
        ({"images": np.zeros((1, 48, 64, 3), np.uint8)}, "1 images for 2 cameras"),
        ({"images": np.zeros((2, 64, 48, 3), np.uint8)}, "camera 'overhead' gave .* not 64x48 RGB"),
        ({"images": np.zeros((2, 48, 64, 3))}, "camera 'overhead' gave a float64 image"),
        ({"image_stamps_ns": [0]}, "1 capture times for 2 cameras"),
    ],
)
def test_a_bad_step_is_named_and_the_steps_before_it_can_be_saved(tmp_path, recording, changes, cause):
    take = recording.begin("task 0")
    for row in rows(0):
        take.add(row)
    with pytest.raises(KemoError, match=cause):
        take.add(replace(row, **changes))
    take.save()
    assert read_back(tmp_path) == [0]


def test_the_longest_episode_loads_in_lerobot_to_its_last_frame(tmp_path, lerobot):
    with Recording(tmp_path, small_rig().model_copy(update={"step_rate_hz": 3})) as recording:
        take, (row, *_) = recording.begin("task 0"), rows(0)
        for _ in range(1800 * 3):
            take.add(row)
        with pytest.raises(KemoError, match="at most 1800 s"):
            take.add(row)
        take.save()
    assert lerobot.load(tmp_path, [5397, 5398, 5399])["frame_index"].tolist() == [5397, 5398, 5399]
