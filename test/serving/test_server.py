"""Over real sockets."""

import copy
import http.client
import os
import signal
import subprocess
import threading
from contextlib import ExitStack, closing

import numpy as np
import pytest
from fakes.models import COVER
from fakes.serving import KEMO, decode, encode, kemo_serve, pictures, planes, serving, stock_server
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from kemo_ros.errors import KemoError
from kemo_ros.robot import Robot
from kemo_ros.runtime.keyframes import Keyframe
from kemo_ros.runtime.policy import Observation
from kemo_ros.serving.connection import Connection, ConnectionLost
from kemo_ros.serving.remote import RemotePolicy
from kemo_ros.serving.server import MAX_CLIENTS
from kemo_ros.serving.stock import stock_metadata, stock_names

ROBOT = Robot.load()
NOW = Observation(ROBOT.home, pictures(0), COVER)


@pytest.fixture
def good(metadata):
    return {"state": ROBOT.home, "images": planes(metadata, pictures(0)), "keyframes": [], "prompt": COVER}


def port_of(url):
    return int(url.rpartition(":")[2])


def health(url):
    with closing(http.client.HTTPConnection("127.0.0.1", port_of(url), timeout=30)) as client:
        client.request("GET", "/healthz")
        return client.getresponse().status


def test_it_speaks_first_and_outlives_bad_requests(policy, metadata, good):
    small = metadata.model_copy(update={"max_message_bytes": 200_000})
    with serving(policy, small) as url, connect(url, proxy=None) as client:
        greeting = decode(client.recv())
        assert (greeting["joints"], greeting["cameras"]) == (
            list(ROBOT.joint_names),
            list(ROBOT.camera_names),
        )
        assert (greeting["rate_hz"], greeting["detector"]["name"]) == (30, "auto")
        for bad in ("text", b"\xc1", encode({})):
            client.send(bad)
            assert isinstance(client.recv(), str)
        with closing(Connection(url)) as greedy, pytest.raises(ConnectionLost):
            greedy.infer(good | {"padding": bytes(200_000)})
        client.send(encode(good))
        reply = decode(client.recv())
    assert reply["actions"].shape == (24, 14)
    assert 0 < reply["policy_timing"]["infer_ms"] <= reply["server_timing"]["infer_ms"]


def test_a_busy_model_blocks_no_health_check_and_its_failure_ends_nothing(policy, metadata, good):
    entered, release, failing = threading.Event(), threading.Event(), copy.copy(policy)

    def plan(*_):
        del failing.plan
        entered.set()
        release.wait(60)
        raise RuntimeError("/home/someone/private")

    failing.plan = plan
    with serving(failing, metadata) as url, connect(url, proxy=None) as client:
        client.recv()
        client.send(encode(good))
        assert entered.wait(30)
        assert health(url) == 200
        release.set()
        assert client.recv() == "the model failed with RuntimeError; the server's log has the details"
        client.send(encode(good))
        assert "actions" in decode(client.recv())


def test_web_pages_and_too_many_clients_are_turned_away(policy, metadata):
    with serving(policy, metadata) as url, ExitStack() as clients:
        with pytest.raises(InvalidStatus, match="403"):
            clients.enter_context(connect(url, origin="http://example.com", proxy=None))
        for _ in range(MAX_CLIENTS):
            clients.enter_context(closing(Connection(url)))
        with pytest.raises(ConnectionLost, match="already has 16 clients"):
            Connection(url)


def test_the_command_wants_its_key_and_never_shows_it(good):
    with kemo_serve(environment=os.environ | {"KEMO_API_KEY": "sesame-1234\n"}) as (process, url):
        assert health(url) == 200
        for key, cause in ((None, "needs an API key"), ("sesame-12345", "refused the API key")):
            with pytest.raises(KemoError, match=cause):
                Connection(url, key)
        with closing(Connection(url, "sesame-1234")) as connection:
            assert "actions" in connection.infer(good)
            second = subprocess.run(
                [KEMO, "serve", "--port", str(port_of(url))], capture_output=True, text=True
            )
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 0
        log = process.stderr.read()
    assert "sesame" not in log
    assert "Traceback" not in log
    assert (second.returncode, "already in use" in second.stderr) == (2, True)


def test_listening_beyond_loopback_needs_a_key():
    run = subprocess.run([KEMO, "serve", "--host", "0.0.0.0"], capture_output=True, text=True, timeout=60)
    assert (run.returncode, run.stderr.count("\n"), "KEMO_API_KEY" in run.stderr) == (2, 1, True)


def test_after_a_restart_the_memory_is_whole_and_another_model_is_refused(policy, metadata):
    def plan():
        return remote.plan(NOW, np.random.default_rng(0)).positions

    # So small that the client must forget keyframes which the bank has dropped.
    metadata = metadata.model_copy(update={"max_message_bytes": 3_200_000})
    with serving(policy, metadata) as url:
        remote = RemotePolicy(connection := Connection(url), metadata)
        for step in range(45):
            remote.add(Keyframe(step, pictures(step), ROBOT.home))
            before = plan()
    with pytest.raises(ConnectionLost, match="cannot connect"):
        plan()
    with serving(policy, metadata, port=port_of(url)):
        np.testing.assert_array_equal(plan(), before)
        assert remote.keyframe_ids == tuple(range(13, 45))
        remote.begin()
        assert not np.array_equal(plan(), before)
    other = metadata.model_copy(update={"model": "other"})
    with (
        serving(policy, other, port=port_of(url)),
        closing(connection),
        pytest.raises(KemoError, match="another model"),
    ):
        plan()


def test_images_go_up_once(policy, metadata):
    sent = []

    class Spy(Connection):
        def infer(self, request):
            sent.append(["images" in entry for entry in request["keyframes"]])
            return super().infer(request)

    with serving(policy, metadata) as url, closing(Spy(url)) as connection:
        remote = RemotePolicy(connection, metadata)
        for step in range(2):
            remote.add(Keyframe(step, pictures(step), ROBOT.home))
            remote.plan(NOW)
        remote.plan(NOW)
    assert sent == [[True], [False, True], [False, False]]


def test_a_stock_server_gets_exactly_the_aloha_observation():
    requests, replies = [], [{"actions": np.ones((50, 14))}, {"actions": np.ones((50, 32))}]

    def infer(request):
        requests.append(request)
        if not replies:
            raise ValueError("Prompt is required")
        return replies.pop(0)

    with stock_server(infer) as url, closing(Connection(url)) as connection:
        remote = RemotePolicy(connection, stock_metadata(ROBOT.joint_names, ROBOT.camera_names, 30))
        remote.add(Keyframe(1, pictures(1), ROBOT.home))
        assert remote.plan(NOW).positions.shape == (50, 14)
        with pytest.raises(KemoError, match=r"14 joints, but has shape \(50, 32\)"):
            remote.plan(NOW)
        with pytest.raises(KemoError, match=r"^the server refused: ValueError: Prompt is required$"):
            remote.plan(NOW)
    assert set(requests[0]) == {"state", "images", "prompt"}
    assert list(requests[0]["images"]) == ["cam_high", "cam_left_wrist", "cam_right_wrist"]
    np.testing.assert_array_equal(requests[0]["images"]["cam_high"][1], pictures(0)[0, :, :, 1])


def test_cameras_that_openpi_could_confuse_are_refused():
    with pytest.raises(KemoError, match="cannot tell"):
        stock_names(["front", "side"])
