"""What `kemo data` costs, beside LeRobot's own tools where it has one.

Needs KEMO_TEST_DATA and KEMO_LEROBOT_PYTHON. The method is in docs/importing.md.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KEMO = [str(Path(sys.executable).with_name("kemo")), "data"]
UPGRADE = """
from lerobot.scripts.convert_dataset_v21_to_v30 import convert_dataset
convert_dataset("local/a", root="a", push_to_hub=False)
"""
MERGE = """
from pathlib import Path
from lerobot.datasets.aggregate import aggregate_datasets
aggregate_datasets(["local/a", "local/b"], "local/out", [Path("a"), Path("b")], Path("out"))
"""
DELETE = """
from lerobot.datasets import LeRobotDataset
from lerobot.datasets.dataset_tools import delete_episodes
delete_episodes(LeRobotDataset("local/a", "a"), [1], "out")
"""


def measure(label: str, command: list[str], folder: Path, variables: dict[str, str] | None = None) -> None:
    """The whole command, from start to exit, with its workers."""
    with (folder / "log").open("w") as log:
        start_s = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - start_s
    if os.waitstatus_to_exitcode(status) not in ((0, 1) if "check" in command else (0,)):
        sys.exit((folder / "log").read_text())
    cpu_s = usage.ru_utime + usage.ru_stime
    print(f"{label:28} {wall_s:6.1f} s wall {cpu_s:6.1f} s CPU {usage.ru_maxrss / 1024:6.0f} MB", flush=True)
    shutil.rmtree(folder / "out", ignore_errors=True)


def lerobot(label: str, program: str, folder: Path) -> None:
    ours = ("LD_LIBRARY_PATH", "PYTHONPATH", "_ROS_WHEELS_BOOTSTRAP_COMPLETE")
    variables = {name: value for name, value in os.environ.items() if name not in ours}
    variables |= {"HF_HOME": str(folder / "hf"), "HF_HUB_OFFLINE": "1"}
    measure(f"{label}, LeRobot", [os.environ["KEMO_LEROBOT_PYTHON"], "-c", program], folder, variables)


def compare(copies: int, folder: Path) -> None:
    print(f"{6 * copies} episodes")
    source = Path(os.environ["KEMO_TEST_DATA"]) / "cr5-banana"
    parts = [shutil.copytree(source, folder / f"part{copy}") for copy in range(copies)]
    subprocess.run(
        [*KEMO, "convert", *parts, folder / "a", "--format", "v2.1"], check=True, capture_output=True
    )
    measure("v2.1 to v3.0, ours", [*KEMO, "convert", "a", "out"], folder)
    lerobot("v2.1 to v3.0", UPGRADE, folder)  # in place, so what follows reads LeRobot's own layout
    shutil.copytree(folder / "a", folder / "b")
    measure("merge two, ours", [*KEMO, "convert", "a", "b", "out"], folder)
    lerobot("merge two", MERGE, folder)
    measure("leave one out, ours", [*KEMO, "convert", "a", "out", "--exclude", "1"], folder)
    lerobot("leave one out", DELETE, folder)
    if copies == 1:  # it decodes every frame
        measure("check, ours", [*KEMO, "check", "a"], folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("copies", type=int, nargs="*", default=[1, 50], help="of cr5-banana's six episodes")
    for copies in parser.parse_args().copies:
        with tempfile.TemporaryDirectory() as folder:
            compare(copies, Path(folder))
