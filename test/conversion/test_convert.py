import errno
import signal
import subprocess
import sys

import pytest
from fakes.episodes import read_back
from fakes.recordings import fingerprint

from kemo_ros.conversion import export

# Signals itself once an episode is written.
INTERRUPTED = """
import os, sys
from kemo_ros.cli.main import main
from kemo_ros.conversion.export import Export
add = Export.add
Export.add = lambda *arguments: (add(*arguments), os.kill(os.getpid(), int(sys.argv[1])))
sys.exit(main(["data", "convert", *sys.argv[2:]]))
"""


def test_a_source_is_never_written_to(data, recorded, tmp_path):
    before = fingerprint(source := recorded(1))
    (tmp_path / "link").symlink_to(source)
    assert "is inside the source" in data.refusal("convert", source, tmp_path / "link/deep/out")
    assert "already exists" in data.refusal("convert", source, source)
    assert "already exists" in data.refusal("convert", source, tmp_path)
    assert "is given twice" in data.refusal("convert", source, tmp_path / "link", tmp_path / "out")
    assert fingerprint(source) == before


@pytest.mark.parametrize(("number", "exit_code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_conversion_leaves_no_result_and_can_be_repeated(
    data, recorded, tmp_path, out, number, exit_code
):
    source = recorded(1, 2)
    assert (
        subprocess.run([sys.executable, "-c", INTERRUPTED, str(int(number)), source, out]).returncode
        == exit_code
    )
    assert not out.exists()
    data.convert(source, out)
    assert read_back(out) == [1, 2]
    assert sorted(tmp_path.iterdir()) == [out, source]


def test_a_full_disk_leaves_nothing(data, recorded, tmp_path, out, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    source = recorded(1)
    monkeypatch.setattr(export.pq, "write_table", full)
    assert f"{out}: cannot be written: No space left" in data.refusal("convert", source, out)
    assert list(tmp_path.iterdir()) == [source]
