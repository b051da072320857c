"""From exposure to joint command through the live graph, and start-up. Needs KEMO_TEST_DATA.

The listener stands where the controller does: it hears the same messages over the same transport.
"""

import argparse
import subprocess
import time

import numpy as np
from live_rig import listen, stand_in_rig

# isort: split
from fakes.graph import Graph

from kemo_ros.control.episode import Phase
from kemo_ros.nodes import topics
from kemo_ros.nodes.convert import time_ns
from kemo_ros.priority import take_real_time_priority
from kemo_ros.robot import Robot
from kemo_ros.step import JOINTS, StepSampler


def show(name: str, values_ms: list[float]) -> None:
    p50_ms, p99_ms = np.percentile(values_ms, (50, 99))
    print(f"{name:52} p50 {p50_ms:7.2f} ms  p99 {p99_ms:7.2f} ms  of {len(values_ms)}")


def path(seconds: float) -> None:
    robot = Robot.load()
    with (
        stand_in_rig(200) as (robot_file, model, environment),
        Graph("rollout", "--robot", robot_file, "--model", model, environment=environment) as graph,
    ):
        streams = {name: listen(graph, topics.image_policy(name)) for name in robot.camera_names}
        streams[JOINTS] = listen(graph, topics.JOINT_STATES)
        chunks, reports = listen(graph, topics.ACTION_CHUNK), graph.listen(topics.DIAGNOSTICS)
        commands = listen(graph, topics.JOINT_COMMANDS, raw=True)
        take_real_time_priority(1)
        graph.insist("start")
        graph.until_episode(phase=Phase.RUNNING)
        time.sleep(seconds)
        assert graph.episode.phase == Phase.RUNNING, graph.log
        start_ns = time_ns(graph.episode.start)
        graph.call("estop")  # so that nothing waits for the arms to park

    # A step is complete when the last of its messages is published. Each sample's value is that time.
    sampler, steps = StepSampler(list(streams), robot.step_rate_hz), {}
    sampler.start(start_ns)
    messages = [(sent, name, it.header.stamp) for name, heard in streams.items() for sent, _, it in heard]
    for sent_ns, name, stamp in sorted(messages, key=lambda message: message[0]):
        steps |= {step.stamp_ns: (sent_ns, step) for step in sampler.add(name, time_ns(stamp), sent_ns)}
    # Each report gives the model time of the chunk that it has just counted.
    statuses = (report.status[0] for report in reports if report.status[0].name.endswith("/policy"))
    values = [{it.key: it.value for it in status.values} for status in statuses]
    model_ms = {int(it["chunks"]) - 1: float(it["inference_ms"]) for it in values if "chunks" in it}

    commands_ns, rows = np.array([sent_ns for sent_ns, *_ in commands]), []
    for index, (_, arrived_ns, chunk) in enumerate(chunks):
        # The controller takes a chunk after one command, and plays it from the next.
        played = np.searchsorted(commands_ns, arrived_ns) + 1
        if index and index in model_ms and played < len(commands_ns):
            complete_ns, step = steps[time_ns(chunk.header.stamp)]
            frame = min(step.frames, key=lambda frame: frame.stamp_ns)
            times_ns = [frame.stamp_ns, frame.value, complete_ns, arrived_ns, commands_ns[played]]
            published, complete, arrived, commanded = np.diff(times_ns) / 1e6
            total_ms, own_ms = (times_ns[-1] - times_ns[0]) / 1e6, model_ms[index]
            rows.append((published, complete, own_ms, arrived - own_ms, commanded, total_ms))
    names = (
        "oldest exposure to its publication (camera: 20 ms)",
        "waiting for the other cameras and the joints",
        "model",
        "step complete to chunk received, less the model",
        "chunk received to command",
        "exposure to command",
    )
    for name, column in zip(names, zip(*rows, strict=True), strict=True):
        show(name, column)


def first_motion_ms() -> float:
    with Graph("rollout") as graph:
        began_ns, commands = time.time_ns(), listen(graph, topics.JOINT_COMMANDS)
        moves = graph.until(lambda: [ns for ns, _, it in commands if it.position != commands[0][2].position])
        return (moves[0] - began_ns) / 1e6


def start_up() -> None:
    helps_ms, motions_ms = [], [first_motion_ms() for _ in range(4)]
    for _ in range(10):
        began_s = time.monotonic()
        subprocess.run(["kemo", "--help"], stdout=subprocess.DEVNULL, check=True)
        helps_ms.append(1000 * (time.monotonic() - began_s))
    show("kemo --help", helps_ms)
    show("kemo rollout to first motion, warm", motions_ms[1:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=("path", "start-up"))
    parser.add_argument("--seconds", type=float, default=60)
    args = parser.parse_args()
    path(args.seconds) if args.name == "path" else start_up()
