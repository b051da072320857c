"""The commands of docs/tour.md, as they stand there."""

import os
import re
import shlex
import subprocess
from contextlib import ExitStack
from pathlib import Path

from fakes.graph import KEMO

ROOT = Path(__file__).parents[2]


def test_a_new_user_gets_from_recording_to_a_served_rollout(tmp_path):
    (tmp_path / "models").symlink_to(ROOT / "models")
    place = {"cwd": tmp_path, "env": os.environ | {"ROS_DOMAIN_ID": "77"}, "text": True}
    with ExitStack() as stack:
        for line in re.findall(r"^    kemo (.*)$", (ROOT / "docs" / "tour.md").read_text(), re.MULTILINE):
            command = [KEMO, *shlex.split(line.removesuffix("&"))]
            if line.endswith("&"):
                server = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, **place))
                stack.callback(server.kill)
                assert any("ws://" in said for said in server.stderr)
            else:
                run = subprocess.run(command, capture_output=True, timeout=300, **place)
                assert run.returncode == 0, run.stdout + run.stderr
    assert "episode 1 of 1: " in run.stdout
    assert (tmp_path / "tour" / "events.html").is_file()
    assert "cover-blocks" in (tmp_path / "tour" / "report" / "report.md").read_text()
