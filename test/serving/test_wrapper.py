import copy
import json
import os
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from fakes.serving import kemo_serve, pictures, planes, serving, stock_server

from kemo_ros.errors import KemoError
from kemo_ros.robot import Robot
from kemo_ros.runtime.bundle import shipped_model
from kemo_ros.runtime.policy import Plan
from kemo_ros.serving import remote
from kemo_ros.serving.wrapper import KemoClient

ROOT = Path(__file__).parents[2]
HOME = Robot.load().home


def closing_gripper(client, steps):
    """Every step's reply, with one image buffer reused for all of them, as a camera might."""
    buffer, replies = np.zeros((3, 96, 96, 3), np.uint8), []
    for step in range(steps):
        state, buffer[:] = HOME.copy(), step
        state[6] = np.clip(1 - (step - 20) / 10, 0.2, 1)
        images = dict(zip(client.metadata.cameras, buffer, strict=True))
        replies.append(client.infer({"state": state, "images": images}))
    return replies


def test_it_finds_keyframes_sends_their_own_images_and_forgets_on_reset(policy, metadata):
    watched, shades = copy.copy(policy), []
    watched.tokens = lambda images: shades.append(int(images[0][0, 0, 0])) or policy.tokens(images)
    watched.plan = policy.plan
    with serving(watched, metadata) as url, closing(KemoClient(url, real_time=False)) as client:
        replies = closing_gripper(client, 60)
        client.reset()
        assert closing_gripper(client, 1)[0]["keyframe_ids"] == []
    assert {reply["actions"].shape for reply in replies} == {(14,)}
    assert replies[-1]["keyframe_ids"] == shades
    assert len(shades) == 1
    assert 20 < shades[0] <= 30


def test_it_plays_on_during_inference_then_reports_silence_and_recovers(policy, metadata, monkeypatch):
    answering, ramp = threading.Event(), copy.copy(policy)
    ramp.plan = lambda *_: answering.wait(60) and Plan(HOME + 0.01 * np.arange(24)[:, None], np.zeros(0), 0.0)
    answering.set()
    observation = {"state": HOME, "images": planes(metadata, pictures(0))}
    with serving(ramp, metadata) as url, closing(KemoClient(url)) as client:
        played = [client.infer(observation)["actions"][0]]
        answering.clear()
        monkeypatch.setattr(remote, "_MIN_PATIENCE_S", 0.1)
        played += [client.infer(observation)["actions"][0] for _ in range(22)]
        np.testing.assert_allclose(played, HOME[0] + 0.01 * np.arange(23), atol=1e-6)
        with pytest.raises(KemoError, match="gone silent"):
            client.infer(observation)
        monkeypatch.undo()
        answering.set()
        while client._remote.overdue:
            pass
        np.testing.assert_allclose(client.infer(observation)["actions"], HOME, atol=1e-6)


def test_it_refuses_a_stock_server_and_a_detector_that_it_cannot_run(policy, metadata, bundle):
    with stock_server(dict) as url, pytest.raises(KemoError, match="stock openpi server"):
        KemoClient(url)
    watching = metadata.model_copy(
        update={"detector": metadata.detector.model_copy(update={"watch_scene": True})}
    )
    unknown = watching.model_copy(update={"model": "not shipped"})
    with serving(policy, unknown) as url, pytest.raises(KemoError, match="needs its encoder"):
        KemoClient(url)
    with serving(policy, watching) as url:
        for model in (bundle.folder, None):
            with closing(KemoClient(url, model=model, engine="onnxruntime-cpu")) as client:
                assert len(closing_gripper(client, 3)) == 3


def test_it_imports_nothing_heavy():
    code = "import sys, kemo_ros.serving.wrapper; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not modules & {"torch", "rclpy", "onnxruntime", "mujoco", "numba", "pyarrow", "av"}


@pytest.mark.skipif("KEMO_OPENPI_PYTHON" not in os.environ, reason="`make openpi` builds its environment")
def test_the_real_openpi_client_talks_to_kemo_serve_bare_and_wrapped():
    with kemo_serve(
        "--model", shipped_model("kemo"), environment=os.environ | {"KEMO_API_KEY": "sesame"}
    ) as (_, url):
        command = [os.environ["KEMO_OPENPI_PYTHON"], "-P", ROOT / "test/fakes/openpi_loop.py"]
        output = subprocess.check_output(
            [*command, url.rpartition(":")[2], "sesame"],
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            timeout=120,
        )
    seen = json.loads(output)
    assert seen["numpy"].startswith("1.")
    assert "no 'keyframes'" in seen["refusal"]
    assert (seen["chunk"], seen["row"]) == ([24, 14], [14])
    assert (seen["memory"]["keyframe_ids"], seen["memory"]["encoded"]) == ([4], 0)
    assert (seen["wrapped"][0], len(seen["wrapped"][1])) == ([14], 1)
