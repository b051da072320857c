import json
import os
import random
import subprocess
import sys
import time
import timeit
from functools import partial
from pathlib import Path

import pytest
from fakes.episodes import read_back, record, rows, small_rig
from fakes.power import Disk, restore

from kemo_ros.data.layout import EPISODES_PATH, INFO, STATS
from kemo_ros.data.recording import Recording
from kemo_ros.errors import FileError

RECORDER = [sys.executable, "-m", "fakes.recorder"]
TESTS = Path(__file__).parent.parent
PHASES = ("saving", "opening", "saving", "saved", "saving")
KILLS = int(os.environ.get("KEMO_TEST_KILLS", "5"))


def assert_resumes(root, numbers):
    """Opening alone leaves no trace of an unfinished save, and the dataset grows from there."""
    with Recording(root, small_rig()) as recording:
        assert recording.episodes == len(numbers)
        assert len(list(root.rglob("file-*"))) == 4 * len(numbers)
        assert len(list(root.glob("meta/*.npz"))) == 1
        if numbers:
            frames = sum(len(rows(number)) for number in numbers)
            assert json.loads((root / STATS).read_text())["action"]["count"] == [frames]
        record(recording, 996)
    assert read_back(root) == [*numbers, 996]


def kill_recorder(root, first, phase, delay_s):
    """Kill a recorder `delay_s` after it enters a phase, and return all it said."""
    command = [*RECORDER, "until-killed", root, str(first)]
    with subprocess.Popen(command, cwd=TESTS, stdout=subprocess.PIPE, text=True) as process:
        lines = []
        for line in process.stdout:
            lines.append(line.split())
            if line.startswith(phase):
                time.sleep(delay_s)
                process.kill()
                phase = "killed"
    assert process.returncode == -9
    return lines


@pytest.mark.parametrize("seed", range(KILLS // len(PHASES)))
def test_a_kill_at_any_moment_loses_only_the_open_episode_and_needs_no_repair(tmp_path, any_read_back, seed):
    chance, kept = random.Random(seed), [0, 4]
    with Recording(tmp_path, small_rig()) as recording:
        episode_s = min(timeit.timeit(partial(record, recording, number), number=1) for number in kept)
    for kill, phase in enumerate(PHASES, 1):
        lines = kill_recorder(tmp_path, 1000 * kill, phase, chance.uniform(0, 1.2 * episode_s))
        saved, begun = ([int(line[1]) for line in lines if line[0] == word] for word in ("saved", "saving"))
        found = any_read_back(tmp_path)
        assert found in (kept + saved, kept + begun)
        kept = found
    assert_resumes(tmp_path, kept)


def cut_everywhere(top, work):
    """Run `work(saved)`, and map all that a power cut could leave to the most episodes saved by then."""
    disk, saved, outcomes = Disk(top), [], {}

    def cut():
        outcomes.update(dict.fromkeys(disk.outcomes(), len(saved)))

    def fsync(descriptor):
        cut()
        disk.fsync(descriptor)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        work(saved)
    cut()
    disk.close()
    return outcomes


@pytest.fixture(scope="module")
def power_cuts(tmp_path_factory):
    """Folders as cuts left them while creating, saving, and taking back a save; with the episodes owed."""
    top = tmp_path_factory.mktemp("disk")

    def two_episodes(saved):
        with Recording(top / "new" / "demos", small_rig()) as recording:
            for number in (0, 4):
                record(recording, number)
                saved.append(number)

    outcomes = cut_everywhere(top, two_episodes)
    second = Path("new/demos") / EPISODES_PATH.format(chunk_index=0, file_index=1)
    top = tmp_path_factory.mktemp("disk") / "unfinished"
    restore(next(it for it in outcomes if second in dict(it) and saved_in(it) == 1), top)

    def take_back(saved):
        saved.append(0)
        Recording(top / "new" / "demos", small_rig()).close()

    return outcomes | cut_everywhere(top, take_back)


def saved_in(outcome):
    info = dict(outcome).get(Path("new/demos") / INFO)
    return json.loads(info)["total_episodes"] if info else 0


def test_a_power_cut_at_any_moment_keeps_every_saved_episode_whole(tmp_path, power_cuts, any_read_back):
    assert set(power_cuts.values()) == {0, 1, 2}
    for number, (outcome, owed) in enumerate(power_cuts.items()):
        assert saved_in(outcome) in (owed, owed + 1)
        if saved_in(outcome):
            restore(outcome, tmp_path / str(number))
            assert any_read_back(tmp_path / str(number) / "new" / "demos") == [0, 4][: saved_in(outcome)]


def test_recording_resumes_after_a_power_cut_at_any_moment(tmp_path, power_cuts):
    for number, outcome in enumerate(power_cuts):
        restore(outcome, tmp_path / str(number))
        assert_resumes(tmp_path / str(number) / "new" / "demos", [0, 4][: saved_in(outcome)])


@pytest.fixture(scope="module")
def filled_disk(tmp_path_factory):
    mount, copy = tmp_path_factory.mktemp("mount"), tmp_path_factory.mktemp("copy") / "demos"
    script = 'mount -t tmpfs -o size=6m tmpfs "$0" && exec "$@"'
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, mount]
    if subprocess.run([*private, "true"], check=False).returncode:
        pytest.skip("this user may not mount a file system in a private namespace")
    result = subprocess.run(
        [*private, *RECORDER, "full-disk", mount, copy],
        cwd=TESTS,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return mount / "demos", copy, json.loads(result.stdout)


def test_a_full_disk_is_one_clear_error_and_loses_nothing_saved(filled_disk, any_read_back):
    root, copy, (*failures, success) = filled_disk
    error = f"{root}: cannot be written: the disk is full; episodes saved before are intact"
    assert len(failures) > 10
    assert all(it == {"error": error, "episodes": [0], "leaked_pages": 0} for it in failures), failures
    assert success["episodes"] == [0, 1]
    assert any_read_back(copy) == [0, 1, 2]


@pytest.mark.parametrize("failing", range(8))
def test_a_save_after_one_that_failed_halfway_takes_its_place(tmp_path, monkeypatch, failing):
    calls, replace = iter(range(100)), os.replace

    def unreliable(*paths):
        if next(calls) == failing:
            raise OSError(5, "Input/output error")
        replace(*paths)

    with Recording(tmp_path, small_rig()) as recording:
        record(recording, 0)
        monkeypatch.setattr(os, "replace", unreliable)
        with pytest.raises(FileError, match="cannot be written: Input/output error"):
            record(recording, 1)
        assert read_back(tmp_path) == [0]
        assert record(recording, 4).index == 1
    assert read_back(tmp_path) == [0, 4]
