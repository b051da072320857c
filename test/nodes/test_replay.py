import functools
import json
import subprocess

import pytest
from fakes.graph import KEMO, Graph

from kemo_ros import msg
from kemo_ros.nodes.account import Account
from kemo_ros.nodes.options import Options
from kemo_ros.nodes.run import Run


def remembered(keyframes):
    return [0, *keyframes]


def offline(*arguments):
    run = subprocess.run([KEMO, "events", *map(str, arguments), "--json"], capture_output=True, check=True)
    return [(episode["index"], episode["keyframes"]) for episode in json.loads(run.stdout)["episodes"]]


@pytest.mark.parametrize(
    "flags", [["--no-vision"], ["--episode", 2, "--detector", "paper"], ["--episode", 1]], ids=str
)
def test_the_live_nodes_find_the_keyframes_that_labelling_does(shared_data, flags):
    expected = offline(shared_data / "cr5-banana", *flags)
    with Graph("replay", shared_data / "cr5-banana", *flags) as graph:
        episodes = graph.finish()
    assert [(episode["index"], episode["keyframes"]) for episode in episodes] == expected
    assert all(keyframes for _, keyframes in expected)
    if "--no-vision" not in flags:
        assert episodes[0]["memory"] == remembered(episodes[0]["keyframes"])


def test_a_frozen_recording_yields_none(shared_data):
    with Graph("replay", shared_data / "so101-frozen", "--episode", 3) as graph:
        assert graph.finish() == [{"index": 3, "keyframes": [], "memory": remembered([])}]


def test_an_episode_closes_once_the_memory_has_been_offered_every_keyframe_whatever_it_kept(shared_data):
    account = Account(Run(Options(mode="replay", dataset=shared_data / "cr5-banana")), 0)
    account.events = [msg.Event(step=40, accepted=True)]
    account.saliency, task = msg.Saliency(step=99, candidates=1, keyframes=2), msg.TaskStatus(steps=100)
    account.memory = msg.Memory(keyframe_ids=[0], offered=1)
    assert not account.complete(task)
    account.memory = msg.Memory(keyframe_ids=[0], offered=2)
    assert account.complete(task)


def test_ctrl_c_ends_a_replay_at_any_moment(shared_data):
    for moment in (lambda graph: graph.nodes(), lambda graph: "keyframe 1" in graph.log):
        with Graph("replay", shared_data / "cr5-banana", "--no-vision", "--real-time") as graph:
            graph.until(functools.partial(moment, graph))
            assert graph.interrupt() == []
