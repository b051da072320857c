"""What a request costs apart from the model: `kemo serve` and our client, against openpi's server and client.

    python benchmarks/serving.py --openpi CHECKOUT --python .venv-openpi/bin/python [--json]

Both servers hold a model that answers at once with 50 rows. Each client is given three 224-pixel frames as a
camera delivers them. Ours also lists eight keyframes and sends the leftover rows, as a rollout does.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from kemo_ros.memory.method import Recall
from kemo_ros.runtime.bundle import Bundle, shipped_model
from kemo_ros.runtime.keyframes import Keyframe
from kemo_ros.runtime.policy import Observation, Plan, Policy
from kemo_ros.serving.connection import Connection
from kemo_ros.serving.metadata import Metadata
from kemo_ros.serving.remote import RemotePolicy
from kemo_ros.serving.server import Server, bind

PEER = Path(__file__).with_name("serving_openpi.py")
REQUESTS, ROUNDS = 200, 5


class Instant(Policy):
    def __init__(self, image_px: int) -> None:
        self.manifest = Bundle.load(shipped_model("kemo")).manifest.model_copy(update={"image_px": image_px})

    def tokens(self, images: object) -> np.ndarray:
        return np.zeros((3, 36, self.manifest.token_width), np.float32)

    def plan(self, observation: Observation, recall: Recall, rng: object) -> Plan:
        return Plan(np.zeros((50, 14)), np.zeros(len(recall.keyframe_ids)), 0.0)


def serve() -> None:
    policy, listener = Instant(224), bind("127.0.0.1", 0, None)
    server = Server(policy, Metadata.of_bundle(Bundle(Path(), policy.manifest)), None)
    asyncio.run(server.run(listener, lambda: print(listener.getsockname()[1], flush=True), asyncio.Event()))


def our_client_ms(port: str) -> list[float]:
    connection = Connection(f"127.0.0.1:{port}")
    remote = RemotePolicy(connection, Metadata.parse(connection.get_server_metadata()))
    images = list(np.random.default_rng(0).integers(256, size=(3, 224, 224, 3), dtype=np.uint8))
    for step in range(8):
        remote.add(Keyframe(step, images, np.zeros(14)))
    observation, times_ms = Observation(np.zeros(14), images, "cover", np.zeros((25, 14)), 5), []
    for _ in range(REQUESTS):
        began_s = time.perf_counter()
        remote.plan(observation)
        times_ms.append(1000 * (time.perf_counter() - began_s))
    connection.close()
    return times_ms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--openpi", default=os.environ.get("KEMO_OPENPI_SOURCE"), help="a checkout of openpi")
    parser.add_argument("--python", default=os.environ.get("KEMO_OPENPI_PYTHON"), help="with openpi-client")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    if not (args.openpi and args.python):
        parser.error("--openpi and --python are needed")

    def their_client_ms(port: str) -> list[float]:
        return json.loads(subprocess.check_output([args.python, PEER, "client", port, str(REQUESTS)]))

    with ExitStack() as servers:

        def start(*command: str | Path) -> str:
            process = servers.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            servers.callback(process.kill)
            return process.stdout.readline().strip()

        ours, theirs = (
            start(sys.executable, __file__, "serve"),
            start(args.python, PEER, "server", args.openpi),
        )
        pairs = {
            "ours": (our_client_ms, ours),
            "mixed": (their_client_ms, ours),
            "peer": (their_client_ms, theirs),
        }
        times_ms = {name: [] for name in pairs}
        for _ in range(ROUNDS):
            for name, (client, port) in pairs.items():
                times_ms[name] += client(port)[10:]
    rows = []
    for name, side in (("request overhead", "ours"), ("request overhead with openpi's client", "mixed")):
        for percentile in (50, 99):
            our, peer = (np.percentile(times_ms[key], percentile) for key in (side, "peer"))
            rows.append(
                {
                    "name": f"{name}, p{percentile}",
                    "ours": our,
                    "peer": peer,
                    "ratio": peer / our,
                    "unit": "ms",
                }
            )
    lines = (
        f"{row['name']:<44} {row['ours']:6.2f} ms, openpi {row['peer']:6.2f} ms, {row['ratio']:.2f}x"
        for row in rows
    )
    print(json.dumps({"rows": rows}) if args.json else "\n".join(lines))


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["serve"] else main()
