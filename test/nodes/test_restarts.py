"""Nodes that crash in the middle of an episode."""

import os
import signal

import numpy as np
from fakes.campaign import Watch, kill
from fakes.graph import Graph, topics

from kemo_ros.control.episode import Phase
from kemo_ros.nodes.graph import Graph as Description


def test_memory_and_a_latched_stop_outlive_every_node():
    with Graph("rollout") as graph:
        watch, memories = Watch(graph), graph.listen(topics.MEMORY)
        chunks = graph.listen(topics.ACTION_CHUNK)
        graph.until(lambda: memories and len(memories[-1].keyframe_ids) > 1)
        episode_id = graph.episode.id
        # The detector first, so that the topic's own history is gone when the memory needs it.
        kill(graph, "event_detector")
        before, count = memories[-1], len(memories)
        kill(graph, "keyframe_memory")
        graph.until(lambda: len(memories) > count)
        after, kept = memories[count], len(before.keyframe_ids)
        assert after.keyframe_ids[:kept] == before.keyframe_ids
        old, new = (np.reshape(it.arrays[0].data, it.arrays[0].shape)[:, :kept] for it in (before, after))
        np.testing.assert_array_equal(new, old)

        kill(graph, "policy")
        count = len(chunks)
        graph.until(lambda: len(chunks) > count)
        assert chunks[-1].keyframe_ids[:kept] == before.keyframe_ids
        kill(graph, "controller")

        assert graph.call("estop").success
        pid = graph.nodes()["supervisor"]
        os.kill(pid, signal.SIGKILL)
        graph.until(lambda: "starting" in graph.episode.problem)
        assert (graph.episode.id, graph.episode.phase) == (episode_id, Phase.ESTOP)
        assert watch.faults() | {"commands": 0} == {"commands": 0, "outside_limits": 0, "jumps": 0}
        graph.interrupt()


def test_a_node_that_keeps_crashing_is_given_up_on(tmp_path):
    graph = Description({"policy": "policy", "arms": "arms"}, "/kemo", tmp_path, {}, real=True, replay=False)
    assert [graph.restarts("policy", -9) for _ in range(6)] == [True] * 5 + [False]
    assert not graph.restarts("arms", -9)
