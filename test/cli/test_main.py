import os
import subprocess
import sys

import pytest
from fakes.demonstrations import pick_and_place, write_dataset
from fakes.tiny_training import kemo, refusal

from kemo_ros.cli.main import COMMANDS

HELP = """
import contextlib, sys
from kemo_ros.cli.main import main
for command in ([], ["demos"], ["pretrain"], ["train"], ["eval"]):
    with contextlib.suppress(SystemExit):
        main([*command, "--help"])
heavy = {"av", "cv2", "mujoco", "numba", "numpy", "onnxruntime", "pyarrow", "pydantic", "rclpy", "torch"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""

WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None
from kemo_ros.cli.main import main
sys.exit(main(sys.argv[1:]))
"""


def test_help_imports_nothing_heavy():
    output = subprocess.run(
        [sys.executable, "-c", HELP], stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    assert output.count("usage: kemo") == 5


def test_no_arguments_list_the_commands(capsys):
    assert kemo() == 0
    listed = {line.split()[0] for line in capsys.readouterr().out.splitlines() if line.startswith("  ")}
    assert listed == set(COMMANDS)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("trian",), "unknown command 'trian'; did you mean 'train'?"),
        (("demos",), "required: --out"),
        (("demos", "--out", ""), "the path is empty"),
        (("demos", "--out", "~no-such-user/d"), "names no user's home"),
        (("demos", "--out", "d", "--seed", "-1"), "'-1' is not a whole number"),
        (("demos", "--out", "d", "--episode", "1"), "unrecognized arguments"),
    ],
)
def test_a_mistake_is_one_line_and_exit_2(capsys, arguments, cause):
    assert cause in refusal(capsys, *arguments)


@pytest.mark.parametrize("command", [["train", "demos"], ["pretrain"]])
def test_without_torch_the_error_names_the_extra(tmp_path, command):
    arguments = [sys.executable, "-c", WITHOUT_TORCH, *command, "--out", tmp_path]
    result = subprocess.run(arguments, capture_output=True, text=True, check=False)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2
    assert "torch is not installed; it comes with the 'train' extra" in line


def test_a_reader_that_leaves_early_is_no_error(tmp_path):
    command = [sys.executable, "-m", "kemo_ros", "events", write_dataset(tmp_path, [pick_and_place()])]
    read_end, write_end = os.pipe()
    os.close(read_end)
    with os.fdopen(write_end) as pipe:
        result = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
