"""A tiny pi0.5 learns a cue that is visible only in a past keyframe, and acts on it live."""

import threading
import time
from contextlib import closing

import numpy as np
import pytest
import yaml
from fakes import cue
from fakes.graph import Graph, topics
from fakes.serving import kemo_serve
from fakes.tiny_training import kemo
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64MultiArray

from kemo_ros.nodes.topics import Topic
from kemo_ros.runtime.bundle import Bundle
from kemo_ros.runtime.local import LocalPolicy
from kemo_ros.runtime.policy import load_policy


@pytest.fixture(scope="module")
def model(checkpoint, demos, tmp_path_factory):
    folder, base = tmp_path_factory.mktemp("cue"), checkpoint("pi05", fitted=False)[1]
    (folder / "cue.yaml").write_text(cue.CONFIG)
    assert (
        kemo("train", demos, "--base", base, "--out", folder / "model", "--config", folder / "cue.yaml") == 0
    )
    return folder / "model"


def test_it_needs_its_memory_to_turn_the_right_way(model):
    bundle = Bundle.load(model)
    policy = LocalPolicy(load_policy(bundle, "torch-cpu"))
    assert cue.accuracy(policy, bundle.manifest, 40) >= 0.95
    assert 0.25 <= cue.accuracy(policy, bundle.manifest, 40, remember=False) <= 0.75


class Rig(threading.Thread):
    """A ros2_control arm that goes where it is told, and a camera."""

    def __init__(self, graph, root):
        super().__init__()
        self.card, self.light, self.joints, self._ended = 0, False, [0.0, 1.0], threading.Event()
        self._clock = graph.node.get_clock()
        self._commands = graph.listen(Topic(f"{root}/arm/commands", Float64MultiArray, 100))
        self._states = graph.publisher(Topic(f"{root}/joint_states", JointState, 10))
        self._images = graph.publisher(Topic(f"{root}/top", Image, 5))
        self.start()

    def run(self):
        rng = np.random.default_rng(0)
        while not self._ended.wait(1 / 35):
            self.joints = list(self._commands[-1].data) if self._commands else self.joints
            self._states.publish(JointState(name=cue.NAMES, position=self.joints))
            data = cue.picture(rng, self.card, self.light).tobytes()
            image = Image(width=64, height=48, step=192, encoding="rgb8", data=data)
            image.header.stamp = self._clock.now().to_msg()
            self._images.publish(image)

    def close(self):
        self._ended.set()
        self.join()


def play(tmp_path, card, *arguments):
    root = f"/cue_{time.time_ns()}"
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump(cue.robot_settings(root)))
    options = ("--robot", tmp_path / "rig.yaml", "--speed", 1, "--engine", "torch-cpu")
    with Graph("rollout", *options, *arguments) as graph, closing(Rig(graph, root)) as rig:
        chunks, rig.card = graph.listen(topics.ACTION_CHUNK), card
        graph.insist("start")
        graph.until(lambda: rig.joints[1] < 0.1)
        rig.card = 0
        graph.until(lambda: rig.joints[1] < 0.02)
        rig.light = True
        graph.until(lambda: abs(rig.joints[0]) > 0.6 * cue.TURN_RAD)
        assert np.sign(rig.joints[0]) == card
        assert sum(chunks[-1].attention) == pytest.approx(1, abs=1e-3)
        assert "keyframe_memory" not in graph.nodes()
        graph.interrupt()


def test_it_does_so_on_the_live_graph(model, tmp_path):
    play(tmp_path, 1, "--model", model)


def test_it_does_so_through_kemo_serve(model, tmp_path):
    with kemo_serve("--model", model, "--engine", "torch-cpu") as (_, url):
        play(tmp_path, -1, "--server", url)
