"""What the live benchmarks share: stand-in YAM arms, and three VGA RealSenses that play real footage."""

import os
import secrets
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TESTS = Path(__file__).parents[1] / "test"
sys.path.append(str(TESTS))
from fakes.camera_rig import CameraRig, footage  # noqa: E402
from fakes.graph import Probe, rclpy  # noqa: E402
from fakes.models import model_for  # noqa: E402
from fakes.yam import YamRig  # noqa: E402

from kemo_ros.nodes.topics import Topic  # noqa: E402
from kemo_ros.robot import Robot  # noqa: E402


@contextmanager
def stand_in_rig(control_rate_hz: int) -> Iterator[tuple[Path, Path, dict[str, str]]]:
    """The robot file, a model for it, and the variables that plug its cameras in."""
    videos = sorted(Path(os.environ["KEMO_TEST_DATA"]).glob("cr5-banana/**/*.mp4"))
    with tempfile.TemporaryDirectory() as scratch:
        folder, names = Path(scratch), Robot.load().camera_names
        cameras = CameraRig(folder / "cameras")
        entries = [cameras.add(name, "realsense", footage(videos[at])) for at, name in enumerate(names)]
        with YamRig(folder, cameras=entries, control_rate_hz=control_rate_hz, leaders=[]) as rig:
            yield rig.robot_file, model_for("yam", folder / "model"), cameras.environment()


def listen(graph: Probe, topic: Topic, raw: bool = False) -> list[tuple[int, int, object]]:
    """A list that fills with each message, after the times at which it was published and had arrived."""
    # DDS notes both times, so the messages can wait to be taken, and no executor need wake for each.
    name, namespace = f"listener_{secrets.token_hex(4)}", graph.node.get_namespace()
    node = rclpy.create_node(name, namespace=namespace, context=graph.node.context)
    handle = node.create_subscription(topic.type, topic.name, print, topic.qos).handle
    heard, ended = [], threading.Event()

    def drain() -> None:
        while not ended.wait(0.05):
            while taken := handle.take_message(topic.type, raw):
                heard.append((taken[1]["source_timestamp"], taken[1]["received_timestamp"], taken[0]))

    thread = threading.Thread(target=drain)
    thread.start()
    for step in (node.destroy_node, thread.join, ended.set):
        graph.callback(step)
    return heard
