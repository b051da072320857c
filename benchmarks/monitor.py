"""What the monitor costs a graph's publishers, running and frozen."""

import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "test"))
from fakes.graph import KEMO, Probe, topics

from kemo_ros import msg
from kemo_ros.nodes.convert import image_msg, packed, time_msg

RATE_HZ, CAMERAS = 30, ("left", "right", "top")
# Past the 20 s after which Fast DDS gives a silent process up.
PHASES_S = {"absent": 5, "running": 10, "frozen": 25, "resumed": 5}


def stand_in(probe: Probe) -> Callable[[int], float]:
    """Sends one step on the topics that the monitor reads. Returns its slowest publish, in seconds."""
    image = image_msg(0, "top", np.random.default_rng(0).integers(256, size=(224, 224, 3), dtype=np.uint8))
    bank = [msg.Tensor(data=packed("f", np.zeros(3 * 8 * 16 * 384)))]
    start_ns, publishers = time.time_ns(), {}

    def send(step: int) -> float:
        saliency = msg.Saliency(episode_id=1, step=step, saliency=float(0.7 + 0.3 * np.sin(step / 9)))
        saliency.header.stamp = time_msg(start_ns + step * 10**9 // RATE_HZ)
        messages = {topics.image_policy(camera): image for camera in CAMERAS}
        messages |= {topics.SALIENCY: saliency, topics.STATUS: msg.NodeStatus(node="supervisor")}
        if not step % 10:
            ids = range(max(0, step - 70), step + 1, 10)
            messages |= {
                topics.EPISODE: msg.Episode(id=1, phase=msg.Episode.RUNNING, start=time_msg(start_ns)),
                topics.EVENTS: msg.Event(header=saliency.header, episode_id=1, confirmed_step=step),
                topics.KEYFRAMES: msg.Keyframe(episode_id=1, id=step, images=[image] * 3),
                topics.MEMORY: msg.Memory(episode_id=1, keyframe_ids=list(ids), arrays=bank),
                topics.ACTION_CHUNK: msg.ActionChunk(episode_id=1),
            }
        slowest_s = 0.0
        for topic, message in messages.items():
            if topic not in publishers:
                publishers[topic] = probe.publisher(topic)
            began_s = time.perf_counter()
            publishers[topic].publish(message)
            slowest_s = max(slowest_s, time.perf_counter() - began_s)
        return slowest_s

    return send


def cpu_s(pid: int) -> float:
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    command = [KEMO, "monitor", "--namespace", "bench"]
    with Probe("bench") as probe:
        send, step, monitor = stand_in(probe), 0, None

        def play(seconds: float) -> list[float]:
            nonlocal step
            slowest_s, began_s = [], time.monotonic()
            for index in range(int(seconds * RATE_HZ)):
                slowest_s.append(send(step := step + 1))
                time.sleep(max(0, began_s + (index + 1) / RATE_HZ - time.monotonic()))
            return slowest_s

        for phase, seconds in PHASES_S.items():
            if phase == "running":
                monitor = subprocess.Popen(command, env=os.environ | {"QT_QPA_PLATFORM": "offscreen"})
                play(5)
            elif monitor:
                monitor.send_signal(signal.SIGSTOP if phase == "frozen" else signal.SIGCONT)
            before_s = cpu_s(monitor.pid) if monitor else 0
            times_ms = 1000 * np.array(play(seconds))
            share = (cpu_s(monitor.pid) - before_s) / seconds if monitor else 0
            print(f"{phase}: slowest publish of a step p50 {np.median(times_ms):.1f} ms, ", end="")
            print(f"max {times_ms.max():.1f} ms; monitor {share:.0%} of a core")
        monitor.terminate()
        monitor.wait()
    print(f"monitor's peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024} MB")


if __name__ == "__main__":
    main()
