"""openpi's side of serving.py, run in openpi-client's environment: `server CHECKOUT` or `client PORT N`."""

import json
import runpy
import socket
import sys
import time
from pathlib import Path

import numpy as np
from openpi_client.websocket_client_policy import WebsocketClientPolicy


class Instant:
    def infer(self, _observation: dict) -> dict:
        return {"actions": np.zeros((50, 14), np.float32), "policy_timing": {"infer_ms": 0.0}}


def server(checkout: str) -> None:
    module = runpy.run_path(str(Path(checkout, "src/openpi/serving/websocket_policy_server.py")))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    print(port, flush=True)
    module["WebsocketPolicyServer"](Instant(), "127.0.0.1", port).serve_forever()


def client(port: str, requests: str) -> None:
    policy, times_ms = WebsocketClientPolicy("127.0.0.1", int(port)), []
    frames = np.random.default_rng(0).integers(256, size=(3, 224, 224, 3), dtype=np.uint8)
    for _ in range(int(requests)):
        began_s = time.perf_counter()
        # Channel first, as examples/aloha_real/env.py sends them.
        images = dict(
            zip(("overhead", "left_wrist", "right_wrist"), frames.transpose(0, 3, 1, 2), strict=True)
        )
        policy.infer({"state": np.zeros(14), "images": images, "prompt": "cover", "keyframes": []})
        times_ms.append(1000 * (time.perf_counter() - began_s))
    print(json.dumps(times_ms))


if __name__ == "__main__":
    {"server": server, "client": client}[sys.argv[1]](*sys.argv[2:])
