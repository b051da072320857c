import shutil

import pytest
from fakes.outcomes import outcomes

from kemo_ros.errors import FileError
from kemo_ros.evaluation.outcomes import RESULTS, open_results

RUNS = outcomes("ours", "stack", [4, 1, 0])


@pytest.fixture
def path(tmp_path):
    with open_results(tmp_path / "report") as results:
        for run in RUNS[:2]:
            results.add(run)
    return tmp_path / "report" / RESULTS


def kept_after_adding_one(folder):
    with open_results(folder) as results:
        results.add(RUNS[2])
    with open_results(folder) as results:
        return list(results.outcomes.values())


def test_a_line_cut_short_by_a_crash_costs_only_its_own_run(path):
    path.write_bytes(path.read_bytes()[:-20])
    assert kept_after_adding_one(path.parent) == [RUNS[0], RUNS[2]]


def test_a_file_saved_by_an_editor_loses_nothing(path):
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().strip().replace(b"\n", b"\r\n\r\n"))
    assert kept_after_adding_one(path.parent) == RUNS


def test_the_file_alone_is_enough_to_resume(path, tmp_path):
    (tmp_path / "copy").mkdir()
    shutil.copy(path, tmp_path / "copy")
    assert kept_after_adding_one(tmp_path / "copy") == RUNS


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format_version": 1', '"format_version": 2', "format 2 is not one this release reads"),
        ("kemo_ros results", "notes", "is not a results file"),
        ('"stages":4', '"stages":5', "line 2: 5 stages are done, of 4"),
        ('"stages":4', '"stages":', "line 2 is not JSON"),
    ],
)
def test_a_damaged_file_is_named_and_left_alone(path, old, new, cause):
    path.write_text(text := path.read_text().replace(old, new))
    with pytest.raises(FileError, match=cause), open_results(path.parent):
        pass
    assert path.read_text() == text


def test_a_folder_in_use_or_holding_other_things_is_refused(path, tmp_path):
    with (
        open_results(path.parent),
        pytest.raises(FileError, match="another process"),
        open_results(path.parent),
    ):
        pass
    with pytest.raises(FileError, match="already exists"), open_results(tmp_path):
        pass
