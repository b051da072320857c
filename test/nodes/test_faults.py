"""Faults in the live graph. `benchmarks/faults.py` runs the long campaign."""

import json
import os
import signal
import time

import numpy as np
from fakes.campaign import Campaign, SteppedClock
from fakes.graph import Graph, topics
from fakes.models import model_for
from fakes.serving import stock_server
from fakes.yam import opening, powered, yam_rollout
from safetensors.numpy import load_file

from kemo_ros.control.episode import Phase
from kemo_ros.data.dataset import Dataset
from kemo_ros.nodes.graph import Graph as Description
from kemo_ros.robot import Robot
from kemo_ros.runtime.bundle import MANIFEST, WEIGHTS, sha256


def assert_harmless(campaign):
    assert campaign.watch.commands > 100
    assert not any(campaign.watch.faults().values()), campaign.watch.faults()
    assert not +campaign.missed


def test_memory_and_a_latched_stop_outlive_every_node():
    with Graph("rollout") as graph:
        memories, chunks = graph.listen(topics.MEMORY), graph.listen(topics.ACTION_CHUNK)
        campaign, running = (
            Campaign(graph, np.random.default_rng(0), Robot.load()),
            graph.listen(topics.EPISODE),
        )
        graph.until(lambda: memories and len(memories[-1].keyframe_ids) > 1)
        episode_id = graph.episode.id
        # The detector first, so that the topic's own history is gone when the memory needs it.
        campaign.kill("event_detector")
        before, count = memories[-1], len(memories)
        campaign.kill("keyframe_memory")
        graph.until(lambda: len(memories) > count)
        after, kept = memories[count], len(before.keyframe_ids)
        assert after.keyframe_ids[:kept] == before.keyframe_ids
        old, new = (np.reshape(it.arrays[0].data, it.arrays[0].shape)[:, :kept] for it in (before, after))
        np.testing.assert_array_equal(new, old)

        campaign.kill("policy")
        count = len(chunks)
        graph.until(lambda: len(chunks) > count)
        assert chunks[-1].keyframe_ids[:kept] == before.keyframe_ids
        campaign.kill("controller")
        campaign.kill("policy", signal.SIGSTOP)
        assert "the policy node has hung" in graph.log

        assert graph.call("estop").success
        pid = graph.nodes()["supervisor"]
        os.kill(pid, signal.SIGKILL)
        graph.until(lambda: graph.nodes().get("supervisor", pid) != pid)
        answers = []
        graph.until(lambda: answers.append(graph.ask("start")) or any(it.done() for it in answers))
        assert "latched" in next(it for it in answers if it.done()).result().message
        assert (graph.episode.id, graph.episode.phase) == (episode_id, Phase.ESTOP)
        late = next(episode for episode in running if episode.phase == Phase.RUNNING)
        publisher = graph.publisher(topics.EPISODE)
        graph.until(lambda: publisher.get_subscription_count() > 8)
        count = len(chunks)
        publisher.publish(late)
        time.sleep(1)
        assert len(chunks) == count
        assert_harmless(campaign)
        graph.interrupt()


def test_a_short_campaign_on_stand_in_arms(tmp_path):
    clock = SteppedClock(tmp_path)
    with (
        yam_rollout(tmp_path) as rig,
        Graph(*rig.arguments, environment=rig.environment | clock.environment) as graph,
    ):
        campaign = Campaign(graph, np.random.default_rng(0), rig.robot, rig.cameras, clock)
        for kind in campaign.kinds:
            campaign.inject(kind)
        campaign.kill("arms", signal.SIGTERM)  # which must not park them
        assert all(powered(arm) for arm in rig.followers.values())
        assert_harmless(campaign)
        graph.interrupt()


def test_a_gripper_keeps_its_squeeze_through_new_arms_and_controller_nodes(tmp_path):
    def squeeze(request):
        return {"actions": np.tile(np.where(np.arange(14) == 6, 0.2, request["state"]), (50, 1))}

    with yam_rollout(tmp_path) as rig, stock_server(squeeze) as url:
        arm = rig.followers["left"]
        arm.stuck[6] = 1  # half open, on something
        flags = ("--robot", rig.robot_file, "--server", url, "--instruction", "hold it", "--speed", 1)
        with Graph("rollout", *flags, environment=rig.environment) as graph:
            commands = graph.listen(topics.JOINT_COMMANDS)
            campaign = Campaign(graph, np.random.default_rng(0), rig.robot, rig.cameras)
            graph.until(lambda: commands and abs(commands[-1].position[6] - 0.2) < 1e-3)
            count = len(commands)
            campaign.kill("controller")
            campaign.kill("arms")
            total = len(commands)
            graph.until(lambda: len(commands) > total + 10)
            assert opening(arm) > 0.35
            np.testing.assert_allclose([command.position[6] for command in commands[count:]], 0.2, atol=0.01)
            graph.interrupt()


def test_an_episode_that_is_lost_with_its_node_is_never_saved_in_part(tmp_path):
    with Graph("record", "--out", tmp_path, "--seconds", 3) as graph:
        for node in ("recorder", "sim"):
            graph.until_episode(phase=Phase.RUNNING)
            lost_id = graph.episode.id
            os.kill(graph.nodes()[node], signal.SIGKILL)
            graph.until(lambda lost_id=lost_id: graph.episode.id > lost_id)
            assert f"the open episode was lost with the {node} node" in graph.log
        graph.until_episode(phase=Phase.RUNNING)
        os.kill(graph.nodes()["reporter"], signal.SIGKILL)
        assert len(graph.finish()) == 1
    assert len(Dataset(tmp_path).episodes) == 1


def test_a_model_that_outputs_nan_moves_nothing_and_is_named(tmp_path):
    model = model_for("sim", tmp_path / "model")
    weights = load_file(model / WEIGHTS)
    data = (model / WEIGHTS).read_bytes()  # edited in place, as the graphs point into it
    bias = weights["denoiser.2.bias"]
    (model / WEIGHTS).write_bytes(data.replace(bias.tobytes(), np.full_like(bias, np.nan).tobytes()))
    manifest = json.loads((model / MANIFEST).read_text())
    manifest["sha256"][WEIGHTS] = sha256(model / WEIGHTS)
    (model / MANIFEST).write_text(json.dumps(manifest))
    with Graph("rollout", "--model", model, "--engine", "onnxruntime-cpu") as graph:
        commands, reports = graph.listen(topics.JOINT_COMMANDS), graph.listen(topics.DIAGNOSTICS)
        graph.until_episode(phase=Phase.STOPPED, problem="policy: the model's plan was not finite")
        graph.until(lambda: any("was not finite" in report.status[0].message for report in reports))
        assert not commands or np.ptp([command.position for command in commands], axis=0).max() < 1e-3
        graph.interrupt()


def test_a_node_that_keeps_crashing_is_given_up_on(tmp_path):
    graph = Description({"policy": "policy", "arms": "arms"}, "/kemo", tmp_path, {}, real=True, replay=False)
    assert [graph.restarts("policy", -9) for _ in range(6)] == [True] * 5 + [False]
    assert graph.restarts("arms", -9)
    assert not graph.restarts("arms", 2)  # a mistake, which it has reported
