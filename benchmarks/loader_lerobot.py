"""LeRobot's side of loader.py, run in LeRobot's environment: `write` or `load`, then arguments as JSON."""

import json
import sys
import time

import numpy as np
import torch
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets import LeRobotDataset


def write(root: str, footage_file: str, joints_file: str, rate_hz: int, encoder: dict) -> None:
    footage, episodes = np.load(footage_file, mmap_mode="r"), np.load(joints_file)
    keys = [f"observation.images.camera{index}" for index in range(footage.shape[1])]
    video = {"dtype": "video", "shape": footage.shape[2:], "names": ["height", "width", "channels"]}
    vector = {"dtype": "float32", "shape": episodes.shape[2:], "names": None}
    dataset = LeRobotDataset.create(
        "benchmark/loader",
        rate_hz,
        {"observation.state": vector, "action": vector} | dict.fromkeys(keys, video),
        root,
        streaming_encoding=True,
        encoder_queue_maxsize=len(footage),  # so that it drops nothing
        rgb_encoder=RGBEncoderConfig(**encoder),
    )
    for episode in episodes:
        for joints, images in zip(episode, footage, strict=True):
            frame = {"observation.state": joints, "action": joints, "task": "benchmark"}
            dataset.add_frame(frame | dict(zip(keys, np.array(images), strict=True)))
        dataset.save_episode()
    dataset.finalize()


def load(root: str, rate_hz: int, chunk_rows: int, batch_size: int, workers: int, seconds: float) -> dict:
    """Samples a second with each decoder, as lerobot-train loads. It leaves resizing to the GPU."""
    rates = {}
    for backend in ("torchcodec", "pyav"):
        dataset = LeRobotDataset(
            "benchmark/loader",
            root,
            delta_timestamps={"action": [row / rate_hz for row in range(chunk_rows)]},
            video_backend=backend,
            return_uint8=True,
        )
        sampler = torch.utils.data.RandomSampler(dataset, replacement=True, num_samples=10**9)
        batches = iter(
            torch.utils.data.DataLoader(
                dataset, batch_size, sampler=sampler, num_workers=workers, prefetch_factor=4
            )
        )
        for _ in range(workers):  # their start is not counted
            next(batches)
        start_s, count = time.monotonic(), 0
        while time.monotonic() - start_s < seconds:
            count += sum(len(next(batches)["action"]) for _ in range(workers))
        rates[backend] = count / (time.monotonic() - start_s)
        del batches
    return rates


if __name__ == "__main__":
    print(json.dumps({"write": write, "load": load}[sys.argv[1]](*json.loads(sys.argv[2]))))
