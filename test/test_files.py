import errno
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from kemo_ros.errors import FileError
from kemo_ros.files import inside, require_unused, resumable, staged


def write_folder(target, meanwhile=lambda: None):
    with staged(target) as draft:
        draft.mkdir()
        (draft / "data").write_text("new")
        meanwhile()


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt),
        (OSError(errno.ENOSPC, "full"), FileError),
        (OSError(errno.EDQUOT, "over quota"), FileError),
    ],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, error, raised):
    def write():
        with staged(target) as draft:
            draft.write_text("half")
            raise error

    target = tmp_path / "file"
    target.write_text("old")
    with pytest.raises(raised):
        write()
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(target, "old")]


def test_a_disk_with_no_room_for_a_draft_is_left_as_it_was(tmp_path, monkeypatch):
    def refuse(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "touch", refuse)
    with pytest.raises(FileError, match="No space left"):
        write_folder(tmp_path / "out")
    assert not any(tmp_path.iterdir())


def test_a_folder_can_be_written_through_a_link(tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "link").symlink_to("disk")
    write_folder(tmp_path / "link")
    assert (tmp_path / "disk" / "data").read_text() == "new"


def test_the_current_folder_can_be_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folder(Path())
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_a_result_whose_place_was_taken_is_kept(tmp_path):
    with pytest.raises(FileError, match="the result is in") as refusal:
        write_folder(tmp_path / "out", lambda: (tmp_path / "out" / "theirs").mkdir(parents=True))
    assert (Path(str(refusal.value).rpartition(" ")[2]) / "data").read_text() == "new"
    assert (tmp_path / "out" / "theirs").exists()


def test_a_place_under_a_file_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for writing in (staged, lambda out: resumable(out, "training")):
        with pytest.raises(FileError, match="cannot be written"), writing(tmp_path / "file" / "out"):
            pass


def test_only_a_missing_or_empty_folder_is_unused(tmp_path):
    require_unused(tmp_path / "new")
    require_unused(tmp_path)
    (tmp_path / "file").touch()
    for used in (tmp_path, tmp_path / "file"):
        with pytest.raises(FileError, match="already exists"):
            require_unused(used)


def test_a_job_resumes_only_its_own_folder(tmp_path):
    for _ in range(2):
        with resumable(tmp_path, "training") as work:
            assert work == tmp_path / "training"
    with pytest.raises(FileError, match="already exists"), resumable(tmp_path, "pretraining"):
        pass


@pytest.mark.parametrize("relative", ["../other", "a/../../other", "/other"])
def test_a_path_may_not_leave_its_folder(tmp_path, relative):
    assert inside(tmp_path, "a/b") == tmp_path / "a" / "b"
    with pytest.raises(FileError, match="leads outside"):
        inside(tmp_path, relative)


def test_weights_can_be_read_like_any_other_file(tmp_path):
    with staged(tmp_path / "model") as draft:
        draft.mkdir()
        save_file({"weight": np.zeros(1)}, draft / "model.safetensors")
    (tmp_path / "other").touch()
    assert (tmp_path / "model" / "model.safetensors").stat().st_mode == (tmp_path / "other").stat().st_mode
