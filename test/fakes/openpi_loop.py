"""Runs in openpi-client's own environment: `python openpi_loop.py PORT KEY`. Prints what it saw, as JSON."""

import json
import sys

import numpy as np
from openpi_client.action_chunk_broker import ActionChunkBroker
from openpi_client.websocket_client_policy import WebsocketClientPolicy

client = WebsocketClientPolicy("127.0.0.1", int(sys.argv[1]), api_key=sys.argv[2])
metadata = client.get_server_metadata()
images = {name: np.full((3, 224, 224), 99, np.uint8) for name in metadata["cameras"]}
prompt = next(text for text in metadata["instructions"] if text.endswith("right to left"))
observation = {"state": np.ones(14, np.float32), "images": images, "prompt": prompt}
seen = {"numpy": np.__version__}
try:
    client.infer(observation)
except RuntimeError as error:
    seen["refusal"] = str(error)
seen["chunk"] = client.infer({**observation, "keyframes": [{"id": np.int64(4), "images": images}]})[
    "actions"
].shape
row = ActionChunkBroker(client, 10).infer({**observation, "keyframes": [{"id": 4}]})
seen["row"], seen["memory"] = row["actions"].shape, row["memory"]

from kemo_ros.serving.wrapper import KemoClient  # noqa: E402

policy = KemoClient(client, real_time=False)
for step in range(70):
    state = np.ones(14)
    state[6] = np.clip(1 - (step - 20) / 10, 0.2, 1)  # the left gripper closes
    action = policy.infer({**observation, "state": state})
seen["wrapped"] = [action["actions"].shape, action["keyframe_ids"]]
print(json.dumps(seen))
