"""The controller node at 500 Hz, against the same node driven by an rclpy timer, and a bare sleep loop.

They take turns, at one priority, while three VGA camera nodes stream and DINOv2 fills every core. This script
stands in for the arms, the policy and the supervisor. Periods are between publications. Needs KEMO_TEST_DATA.
"""

import argparse
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
from live_rig import Probe, listen, stand_in_rig
from std_msgs.msg import Empty

from kemo_ros import msg
from kemo_ros.control.clock import take_real_time_priority, ticks
from kemo_ros.control.episode import Episode, Phase
from kemo_ros.nodes import topics
from kemo_ros.nodes.convert import episode_msg, packed, time_msg
from kemo_ros.nodes.graph import open_graph
from kemo_ros.nodes.joint_wire import JointWire
from kemo_ros.nodes.options import Options
from kemo_ros.robot import Robot

RATE_HZ, READING_RATE_HZ, TURNS = 500, 120, 2
LOAD = """
import os
from kemo_ros.runtime.dinov2 import load_dinov2
parent, encoder = os.getppid(), load_dinov2("onnxruntime-cpu:fp32", cameras=3)
print(flush=True)
while os.getppid() == parent:
    encoder.warm(3)
"""
NODE = """
import sys
from kemo_ros.nodes.main import main
main(sys.argv[1])
"""
TIMER = f"""
from kemo_ros.nodes import controller
class TimerController(controller.ControllerNode):
    def spawn(self, _work):
        self.create_timer(1 / {RATE_HZ}, self._tick)
controller.NODE = TimerController
{NODE}"""
SLEEPER = f"""
import json, sys, time
from kemo_ros.control.clock import take_real_time_priority
take_real_time_priority(21)
start_s, times_ns = time.monotonic(), []
for tick in range(1, round(float(sys.argv[1]) * {RATE_HZ})):
    time.sleep(max(0, start_s + tick / {RATE_HZ} - time.monotonic()))
    times_ns.append(time.monotonic_ns())
print(json.dumps(times_ns))
"""


@contextmanager
def running(*arguments: object, environment: dict[str, str] | None = None) -> Iterator[subprocess.Popen]:
    command, environment = [sys.executable, "-c", *map(str, arguments)], os.environ | (environment or {})
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=environment, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def play_the_rest(probe: Probe, robot: Robot, ended: threading.Event) -> None:
    wanted = (topics.JOINT_STATES, topics.ACTION_CHUNK, topics.SUPERVISOR_ALIVE, topics.EPISODE)
    joints, chunks, alive, episodes = map(probe.publisher, wanted)
    wire = JointWire(robot.joint_names)
    for count, _ in enumerate(ticks(READING_RATE_HZ, ended)):
        joints.publish(wire.write(time.time_ns(), robot.home))
        if count % 36 == 0:
            alive.publish(Empty())
            # A new revision, or a controller that has just started would take itself for unsupervised.
            episodes.publish(
                episode_msg(Episode(id=1, revision=count, phase=Phase.RUNNING), msg.TaskStatus())
            )
            rows = robot.home - 0.05 * np.sin(count / READING_RATE_HZ + np.arange(24)[:, None] / 30) ** 2
            chunk = msg.ActionChunk(episode_id=1, joint_names=robot.joint_names, period_s=1 / 30)
            chunk.header.stamp, chunk.positions = time_msg(time.time_ns()), packed("d", rows)
            chunks.publish(chunk)


def measure(seconds: float) -> dict[str, list[float]]:
    """Each contender's periods, in milliseconds."""
    with ExitStack() as stack:
        for load in [stack.enter_context(running(LOAD)) for _ in range(os.cpu_count())]:
            load.stdout.readline()
        robot_file, model, environment = stack.enter_context(stand_in_rig(RATE_HZ))
        graph = stack.enter_context(open_graph(Options(robot=robot_file, model=model, namespace="jitter")))
        probe, robot = stack.enter_context(Probe(graph.namespace)), Robot.load(robot_file)

        def node(code: str, executable: str, name: str) -> Iterator[subprocess.Popen]:
            flags = ("-r", f"__node:={name}", "-r", f"__ns:={graph.namespace}")
            flags += ("--params-file", graph.parameters_file)
            return running(
                code, executable, "--ros-args", *flags, environment=environment | graph.environment
            )

        for name in robot.camera_names:
            stack.enter_context(node(NODE, "camera", f"camera_{name}"))
            for topic in (topics.image_raw(name), topics.image_policy(name)):
                probe.node.create_subscription(topic.type, topic.name, len, topic.qos, raw=True)
        commands = listen(probe, topics.JOINT_COMMANDS, raw=True)
        thread = threading.Thread(target=play_the_rest, args=(probe, robot, ended := threading.Event()))
        thread.start()
        stack.callback(thread.join)
        stack.callback(ended.set)
        take_real_time_priority(1)

        periods_ms = {"controller": [], "rclpy timer": [], "sleep loop": []}
        for _ in range(TURNS):
            for name, code in (("controller", NODE), ("rclpy timer", TIMER)):
                commands.clear()
                with node(code, "controller", "controller") as process:
                    while len(commands) < 2 * RATE_HZ:
                        assert process.poll() is None
                        time.sleep(0.1)
                    time.sleep(seconds / TURNS)
                    periods_ms[name] += list(np.diff([ns for ns, *_ in commands[2 * RATE_HZ :]]) / 1e6)
                time.sleep(0.1)
            with running(SLEEPER, seconds / TURNS) as process:
                periods_ms["sleep loop"] += list(np.diff(json.load(process.stdout)) / 1e6)
        return periods_ms


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="for each contender")
    parser.add_argument("--json", action="store_true", help="the rows are always printed")
    errors_ms = {}
    for name, periods_ms in measure(parser.parse_args().seconds).items():
        errors_ms[name] = np.percentile(np.abs(np.array(periods_ms) - 1000 / RATE_HZ), 99)
        delivered = 1000 / RATE_HZ / np.mean(periods_ms)
        print(f"{name:12} {delivered:.3%} of ticks, p99 error {errors_ms[name]:.3f} ms", file=sys.stderr)
    ours_ms = errors_ms["controller"]
    peers = {"control-jitter": "rclpy timer", "control-jitter, against a bare sleep loop": "sleep loop"}
    rows = [{"name": name, "ours": ours_ms, "peer": errors_ms[peer]} for name, peer in peers.items()]
    print(json.dumps({"rows": [row | {"ratio": row["peer"] / ours_ms, "unit": "ms"} for row in rows]}))
