import numpy as np
import pytest
from fakes.edits import editing_info, editing_table, table_path, video_path
from fakes.episodes import record, rows, small_rig

from kemo_ros.data.recording import Recording


def places(problems):
    return {problem[:2] for problem in problems}


def test_each_fault_is_named_by_its_episode_and_hides_no_other(data, recorded):
    root = recorded(*range(1, 50, 4))  # of 7 frames each
    table_path(root, 1).write_bytes(b"junk")
    video_path(root, 2).write_bytes(b"junk")
    video_path(root, 3).write_bytes(video_path(recorded(0, name="short"), 0).read_bytes())
    content = bytearray(video_path(root, 4).read_bytes())
    end = content.index(b"moov") - 4
    content[end - 300 : end] = b"\xff" * 300
    video_path(root, 4).write_bytes(content)
    with editing_table(table_path(root, 5)) as columns:
        columns["action"][3][2] = np.nan
    with editing_table(table_path(root, 6)) as columns:
        columns["timestamp"][4] += 0.01
    with editing_table(table_path(root, 7)) as columns:
        columns["observation.state"] = columns["observation.state"][:1] * 7
    with editing_table(table_path(root, 8)) as columns:
        columns["capture_time_ns"][3] = columns["capture_time_ns"][2]
    with editing_table(table_path(root, 9)) as columns:
        columns["task_index"][0] = 99
    with editing_table(sorted(root.glob("meta/episodes/*/*"))[10]) as entry:
        entry["videos/observation.images.overhead/from_timestamp"] = [460.0]
    video_path(root, 11).unlink()
    table_path(root, 0).unlink()
    kinds = "table table video video video non-finite timestamps frozen dropped-frames metadata video video"
    assert places(data.check(root)) == set(enumerate(kinds.split()))


def test_metadata_that_disagrees_is_named(data, recorded):
    with editing_info(root := recorded(1)) as info:
        info.update(total_frames=8, total_episodes=2, fps=15)
        info["features"]["observation.images.overhead"]["shape"] = [480, 640, 3]
    text = str(data.check(root))
    for part in ("total_frames as 8", "lists 1 episodes", "runs at 30 fps", "is 64x48"):
        assert part in text


def test_a_damaged_list_hides_no_other_episode(data, recorded, out):
    data.convert(recorded(1, 2, 3, 4), out, "--format", "v2.1")
    lines = (out / "meta/episodes.jsonl").read_text().splitlines()
    (out / "meta/episodes.jsonl").write_text(
        "\n".join([lines[0][:9], lines[1].replace("11", "0"), *lines[2:]])
    )
    video_path(out, 2).unlink()
    assert places(data.check(out)) == {(None, "metadata"), (1, "metadata"), (2, "video")}


def test_a_damaged_info_file_is_a_problem(data, recorded):
    ((root := recorded(1)) / "meta/info.json").write_text("{")
    assert places(data.check(root)) == {(None, "metadata")}


def test_readings_that_stop_midway_and_a_joint_that_barely_moves(data, out):
    steps = rows(1, 60)
    for step in steps:
        step.joints[2] *= 1e-4
    for step in steps[20:55]:
        step.joints[:] = steps[20].joints
    with Recording(out, small_rig()) as recording:
        record(recording, 1, steps)
    (slight, frozen) = data.check(out)
    assert slight[:2] == (None, "near-constant")
    assert f"for {small_rig().joint_names[2]};" in slight[2]
    assert frozen == (0, "frozen", "the joints are frozen from frame 20 to 54 while the action moves")


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        (
            "cr5-banana",
            ["stray up to 2.17 s", "nearly constant in every episode for joint_5", "dropped frames"],
        ),
        ("gr1-sim-pick-place", ["observation.images.egoview", "no 'frame_index' column", "is constant in"]),
    ],
)
def test_the_quirks_of_real_recordings_are_named(data, shared_data, name, parts):
    problems = data.check(shared_data / name)
    assert all(any(part in problem[2] for problem in problems) for part in parts)
    assert not {"video", "non-finite", "frozen"} & {problem[1] for problem in problems}


def test_a_frozen_recording_is_named_in_every_episode(data, shared_data):
    assert places(data.check(shared_data / "so101-frozen")) == {(episode, "frozen") for episode in range(6)}


def test_a_relative_folder_may_have_a_colon_in_its_name(data, recorded, monkeypatch):
    monkeypatch.chdir(recorded(1, name="demos-12:30").parent)
    data.convert("demos-12:30", "copy-12:30")
    assert data.check("demos-12:30") == data.check("copy-12:30") == []
