"""One graph on two network namespaces of our own, joined by a virtual cable and to nothing else."""

import json
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from fakes.camera_rig import eventually
from fakes.graph import KEMO, PATIENCE_S


def inside(host, *command):
    return ["nsenter", f"--net=/proc/{host.pid}/ns/net", *map(str, command)]


@pytest.fixture
def hosts():
    if not shutil.which("ip") or subprocess.run(["unshare", "-n", "true"], capture_output=True).returncode:
        pytest.skip("making network namespaces needs iproute2 and root")
    with ExitStack() as stack:
        pair = [stack.enter_context(subprocess.Popen(["unshare", "-n", "sleep", "600"])) for _ in range(2)]
        for host in pair:
            stack.callback(host.kill)
            eventually(lambda host=host: Path(f"/proc/{host.pid}/comm").read_text() == "sleep\n")
        cable = ("ip", "link", "add", "end1", "type", "veth", "peer", "name", "end2", "netns", pair[1].pid)
        subprocess.run(inside(pair[0], *cable), check=True)
        for number, host in enumerate(pair, 1):
            script = f"ip link set lo up && ip addr add 192.0.2.{number}/24 dev end{number}"
            script += f" && ip link set end{number} up && ip route add 224.0.0.0/4 dev end{number}"
            subprocess.run(inside(host, "sh", "-c", script), check=True)
        yield pair


@contextmanager
def rollout(host, log, *flags):
    # Our own probe has chosen the loopback profile, and a user's choice would be respected.
    command = inside(
        host, "env", "-u", "FASTRTPS_DEFAULT_PROFILES_FILE", KEMO, "rollout", "--network", "--json", *flags
    )
    with log.open("w") as file, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=file) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            process.wait(PATIENCE_S)


def test_the_policy_runs_on_the_other_computer_and_a_second_robot_gives_way(hosts, tmp_path):
    robot_log, gpu_log, rival_log = (tmp_path / name for name in ("robot", "gpu", "rival"))
    with rollout(hosts[0], robot_log, "--part", "robot", "--seconds", 7) as robot:
        eventually(lambda: "starting" in robot_log.read_text(), PATIENCE_S)
        with rollout(hosts[1], rival_log, "--part", "robot") as rival:
            assert rival.wait(PATIENCE_S) == 2
            assert "already running in /kemo, on another computer" in rival_log.read_text()
        with rollout(hosts[1], gpu_log, "--part", "gpu") as gpu:
            (episode,) = json.loads(robot.communicate(timeout=4 * PATIENCE_S)[0])["episodes"]
            assert gpu.poll() is None
    assert episode["stages"] >= 1
    assert episode["keyframes"] >= 2
    assert ("engine: " in gpu_log.read_text(), "engine: " in robot_log.read_text()) == (True, False)
