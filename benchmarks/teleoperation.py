"""`kemo record` on an emulated ALOHA with three 640x480 RealSenses playing real footage at 30 Hz.

    KEMO_TEST_DATA=... python benchmarks/teleoperation.py [SECONDS]

The emulated servos and cameras run on the same cores as the graph.
"""

import gc
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "test"))
from fakes.camera_rig import CameraRig, footage
from fakes.dynamixel import ALOHA, EmulatedArm, emulated_rig
from fakes.dynamixel_servo import TABLE
from fakes.graph import Graph

from kemo_ros.control.episode import Phase
from kemo_ros.priority import take_real_time_priority

GRIPPER_ID = 9
SETTLE_S = 0.25


class Stopwatch:
    """From the leader's servo sampling a new trigger position, to the follower's receiving a new goal."""

    def __init__(self, leader: EmulatedArm, follower: EmulatedArm) -> None:
        self._leader, self._trigger, self._gripper = (
            leader,
            leader.servos[GRIPPER_ID],
            follower.servos[GRIPPER_ID],
        )
        self._shaft, self._goal, self._read_s = self._trigger.shaft, self._gripper.goal, 0.0
        self.delays_ms: list[float] = []
        read = self._trigger.read

        def timed_read(address: int, size: int) -> bytes:
            if address == TABLE["position"][0] and self._trigger.shaft != self._shaft:
                self._shaft, self._goal, self._read_s = (
                    self._trigger.shaft,
                    self._gripper.goal,
                    time.monotonic(),
                )
            return read(address, size)

        self._trigger.read, follower.on_write = timed_read, self._on_write

    def _on_write(self, _address: int) -> None:
        if self._read_s and self._gripper.goal != self._goal:
            self.delays_ms.append(1000 * (time.monotonic() - self._read_s))
            self._read_s = 0.0

    def squeeze(self, opening: float) -> None:
        self._leader.positions = np.append(self._leader.park[:-1], opening)


def usage(graph: Graph) -> dict[str, tuple[float, float]]:
    """CPU seconds and private resident megabytes, by node."""
    found = {}
    for name, pid in graph.nodes().items():
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        private_kb = Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")[2].split()[0]
        found[name] = ((int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"), int(private_kb) / 1024)
    return found


def record(graph: Graph, stopwatch: Stopwatch, seconds: float) -> None:
    rng, end_s = np.random.default_rng(0), time.monotonic() + seconds
    while time.monotonic() < end_s:
        for opening in (0.9, 1.0):
            stopwatch.squeeze(opening)
            time.sleep(SETTLE_S + rng.uniform(0, 0.02))
    assert graph.episode.phase == Phase.RUNNING, graph.log


def main(seconds: float, folder: Path) -> dict[str, object]:
    videos = sorted(Path(os.environ["KEMO_TEST_DATA"]).glob("cr5-banana/**/*.mp4"))
    cameras = CameraRig(folder / "cameras")
    entries = [cameras.add(f"view{at}", "realsense", footage(videos[at], 150)) for at in range(3)]
    with emulated_rig(ALOHA, folder, cameras=entries) as rig:
        rig.followers["right"].on_write = lambda _: None
        stopwatch = Stopwatch(rig.leaders["left"], rig.followers["left"])
        arguments = (
            "record",
            "--robot",
            rig.robot_file,
            "--out",
            folder / "demos",
            "--instruction",
            "benchmark",
        )
        with Graph(*arguments, environment=cameras.environment()) as graph:
            take_real_time_priority(30)  # real servos do not wait for a core
            gc.freeze()  # nor for a garbage collection
            graph.insist("start")
            graph.until_episode(phase=Phase.RUNNING)
            record(graph, stopwatch, seconds / 10)
            early, early_s, own_s = usage(graph), time.monotonic(), time.process_time()
            record(graph, stopwatch, seconds * 9 / 10)
            late, span_s, own_s = usage(graph), time.monotonic() - early_s, time.process_time() - own_s
            gaps_s = []
            for index in range(1, 6):
                asked_s = time.monotonic()
                graph.insist("save")
                graph.insist("start")
                graph.until_episode(phase=Phase.RUNNING, index=index)
                gaps_s.append(round(time.monotonic() - asked_s, 2))
                time.sleep(2)
            first, *_ = graph.interrupt()
    return {
        **{
            key: first[key]
            for key in ("frames", "dropped_frames", "control_rate_hz", "longest_control_gap_ms")
        },
        "save_to_next_start_s": gaps_s,
        "leader_to_follower_ms": {
            f"p{q}": round(np.percentile(stopwatch.delays_ms, q), 2) for q in (50, 99, 100)
        },
        "squeezes": len(stopwatch.delays_ms),
        "cores": {name: round((late[name][0] - early[name][0]) / span_s, 3) for name in late},
        "emulated_servo_cores": round(own_s / span_s, 3),
        "megabytes_early_and_late": {name: [round(early[name][1]), round(late[name][1])] for name in late},
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(main(float(sys.argv[1]) if sys.argv[1:] else 600, Path(scratch))))
