"""LeRobot's side of recording.py, run in LeRobot's environment: FOOTAGE ROOT RATE_HZ ENCODER_JSON."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets import LeRobotDataset


def record(footage: np.ndarray, root: Path, rate_hz: int, encoder: dict) -> dict[str, float]:
    keys = [f"observation.images.camera{index}" for index in range(footage.shape[1])]
    video = {"dtype": "video", "shape": footage.shape[2:], "names": ["height", "width", "channels"]}
    vector = {"dtype": "float32", "shape": (14,), "names": None}
    dataset = LeRobotDataset.create(
        "benchmark/recording",
        rate_hz,
        {"observation.state": vector, "action": vector} | dict.fromkeys(keys, video),
        root,
        streaming_encoding=True,
        encoder_queue_maxsize=len(footage),  # so that it drops nothing
        encoder_threads=encoder.pop("threads", None),
        rgb_encoder=RGBEncoderConfig(**encoder),
    )
    joints = np.random.default_rng(0).random((len(footage), 14), np.float32)
    start_s, cpu_s = time.monotonic(), time.process_time()
    for step, images in enumerate(footage):
        time.sleep(max(0, start_s + step / rate_hz - time.monotonic()))
        frame = {"observation.state": joints[step], "action": joints[step], "task": "benchmark"}
        dataset.add_frame(frame | dict(zip(keys, images, strict=True)))
    end_s = time.monotonic()
    dataset.save_episode()
    result = {"cpu_s": time.process_time() - cpu_s, "save_s": time.monotonic() - end_s}
    dataset.finalize()
    return result


if __name__ == "__main__":
    print(
        json.dumps(record(np.load(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), json.loads(sys.argv[4])))
    )
