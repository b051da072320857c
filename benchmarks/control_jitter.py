"""The controller node at 500 Hz, against the same node driven by an rclpy timer, and a bare sleep loop.

They take turns, in rotating order and at one priority, while three VGA camera nodes stream and DINOv2 fills
every core. This script stands in for the arms, the policy and the supervisor. The nodes' periods are between
publications. Needs KEMO_TEST_DATA.
"""

import argparse
import json
import os
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
from live_rig import Probe, listen, stand_in_rig
from std_msgs.msg import Empty

from kemo_ros import msg
from kemo_ros.control.clock import ticks
from kemo_ros.control.episode import Episode, Phase
from kemo_ros.nodes import topics
from kemo_ros.nodes.convert import episode_msg, packed, time_msg
from kemo_ros.nodes.graph import open_graph
from kemo_ros.nodes.joint_wire import JointWire
from kemo_ros.nodes.options import Options
from kemo_ros.priority import take_real_time_priority
from kemo_ros.robot import Robot

RATE_HZ, READING_RATE_HZ, TURNS = 500, 120, 6
SETTLING = RATE_HZ // 2  # ticks left out at the start of each turn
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
# On our own grid, as a loop that made up for a stall would count each tick of that burst as an error.
SLEEPER = f"""
import itertools, json, sys, threading, time
from kemo_ros.control.clock import ticks
from kemo_ros.priority import take_real_time_priority
take_real_time_priority(21)
count = {SETTLING} + round(float(sys.argv[1]) * {RATE_HZ})
loop = itertools.islice(ticks({RATE_HZ}, threading.Event()), count)
print(json.dumps([time.monotonic_ns() for _ in loop]))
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


def play_the_rest(probe: Probe, robot: Robot, graph_id: str, ended: threading.Event) -> None:
    wanted = (topics.JOINT_STATES, topics.ACTION_CHUNK, topics.SUPERVISOR_ALIVE, topics.EPISODE)
    joints, chunks, alive, episodes = map(probe.publisher, wanted)
    wire = JointWire(robot.joint_names)
    for count, _ in enumerate(ticks(READING_RATE_HZ, ended)):
        joints.publish(wire.write(time.time_ns(), robot.home))
        if count % 36 == 0:
            alive.publish(Empty())
            # A new revision, or a controller that has just started would take itself for unsupervised.
            episodes.publish(
                episode_msg(Episode(id=1, revision=count, phase=Phase.RUNNING), msg.TaskStatus(), graph_id)
            )
            rows = robot.home - 0.05 * np.sin(count / READING_RATE_HZ + np.arange(24)[:, None] / 30) ** 2
            chunk = msg.ActionChunk(episode_id=1, joint_names=robot.joint_names, period_s=1 / 30)
            chunk.header.stamp, chunk.positions = time_msg(time.time_ns()), packed("d", rows)
            chunks.publish(chunk)


def measure(seconds: float) -> dict[str, list[np.ndarray]]:
    """Each contender's periods in each turn, in milliseconds."""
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
        thread = threading.Thread(
            target=play_the_rest, args=(probe, robot, graph.id, ended := threading.Event())
        )
        thread.start()
        stack.callback(thread.join)
        stack.callback(ended.set)
        take_real_time_priority(1)

        def publications(code: str) -> list[int]:
            commands.clear()
            with node(code, "controller", "controller") as process:
                while len(commands) < SETTLING:
                    assert process.poll() is None
                    time.sleep(0.1)
                time.sleep(seconds / TURNS)
                times_ns = [ns for ns, *_ in commands]
            time.sleep(0.1)
            return times_ns

        def wakings() -> list[int]:
            with running(SLEEPER, seconds / TURNS) as process:
                return json.load(process.stdout)

        contenders = deque(
            [
                ("controller", lambda: publications(NODE)),
                ("rclpy timer", lambda: publications(TIMER)),
                ("sleep loop", wakings),
            ]
        )
        periods_ms = {name: [] for name, _ in contenders}
        for _ in range(TURNS):
            for name, take_turn in contenders:
                periods_ms[name].append(np.diff(take_turn()[SETTLING:]) / 1e6)
            contenders.rotate()
        return periods_ms


def p99_error_ms(periods_ms: np.ndarray) -> float:
    return np.percentile(np.abs(periods_ms - 1000 / RATE_HZ), 99)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="for each contender")
    parser.add_argument("--json", action="store_true", help="the rows are always printed")
    errors_ms = {}
    for name, turns in measure(parser.parse_args().seconds).items():
        errors_ms[name] = p99_error_ms(periods_ms := np.concatenate(turns))
        delivered = 1000 / RATE_HZ / periods_ms.mean()
        each = " ".join(f"{p99_error_ms(turn):.3f}" for turn in turns)
        figures = f"{delivered:.3%} of ticks, p99 error {errors_ms[name]:.3f} ms (by turn: {each})"
        print(f"{name:12} {figures}", file=sys.stderr)
    ours_ms = errors_ms["controller"]
    peers = {"control-jitter": "rclpy timer", "control-jitter, against a bare sleep loop": "sleep loop"}
    rows = [{"name": name, "ours": ours_ms, "peer": errors_ms[peer]} for name, peer in peers.items()]
    print(json.dumps({"rows": [row | {"ratio": row["peer"] / ours_ms, "unit": "ms"} for row in rows]}))
