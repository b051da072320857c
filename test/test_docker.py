"""What can be checked of the images without building them."""

import importlib.util
import os
import re
import shutil
import subprocess
from fnmatch import fnmatch
from pathlib import Path

import pytest
import yaml

from kemo_ros.devices.dynamixel.diagnosis import _LATENCY_RULE

ROOT = Path(__file__).parents[1]
DOCKER = ROOT / "docker"


def test_tensorrt_is_the_one_that_onnx_runtime_links():
    folder = Path(importlib.util.find_spec("onnxruntime").origin).parent
    if not (provider := folder / "capi" / "libonnxruntime_providers_tensorrt.so").exists():
        pytest.skip("this ONNX Runtime has no TensorRT provider")
    cuda, tensorrt = (
        int(re.search(rb"lib%b\.so\.(\d+)" % name, provider.read_bytes())[1])
        for name in (b"cudart", b"nvinfer")
    )
    assert f"tensorrt-cu{cuda}>={tensorrt},<{tensorrt + 1}" in (ROOT / "requirements" / "gpu.txt").read_text()


def test_the_entry_point_sources_the_workspace_and_becomes_the_command(tmp_path):
    (tmp_path / "install").mkdir()
    (tmp_path / "install" / "setup.bash").write_text("export SOURCED=yes")
    command = [
        shutil.copy(DOCKER / "entrypoint.sh", tmp_path),
        "sh",
        "-c",
        'echo "$SOURCED $PPID $0"',
        "a  b",
    ]
    assert subprocess.check_output(command, text=True) == f"yes {os.getpid()} a  b\n"


def test_the_context_holds_all_that_the_build_reads():
    kept = re.findall(r"^!(.+)", (DOCKER / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    words = re.findall(r"[\w./]+", re.sub("#.*", "", (ROOT / "CMakeLists.txt").read_text()))
    read = {
        word.rstrip("/") for word in words if (ROOT / word).is_relative_to(ROOT) and (ROOT / word).exists()
    }
    assert {"kemo_ros", "models", "msg"} <= read
    assert [path for path in read - {"."} if not any(fnmatch(path, name) for name in kept)] == []


def test_a_stop_leaves_time_to_park_and_udev_does_what_the_doctor_asks():
    from kemo_ros.nodes.graph import SHUTDOWN_S

    robot = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]["robot"]
    assert float(robot["stop_grace_period"].removesuffix("s")) > SHUTDOWN_S
    assert _LATENCY_RULE in (DOCKER / "99-kemo.rules").read_text().splitlines()
