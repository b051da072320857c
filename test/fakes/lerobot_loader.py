"""Runs in LeRobot's environment. For each request on standard input, saves what LeRobotDataset yields."""

import json
import sys

import av
import numpy as np
import torch
import torchvision
from lerobot.datasets.lerobot_dataset import LeRobotDataset


class VideoReader:
    """What LeRobot 0.3.3 uses of a class that torchvision has dropped. LeRobot still picks the frame."""

    def __init__(self, path, _stream):
        self.container = av.open(path)

    def seek(self, time_s, keyframes_only):
        stream = self.container.streams.video[0]
        self.container.seek(round(time_s / stream.time_base), stream=stream, any_frame=not keyframes_only)

    def __iter__(self):
        for frame in self.container.decode(video=0):
            yield {"pts": frame.time, "data": torch.tensor(frame.to_ndarray(format="rgb24")).permute(2, 0, 1)}


if not hasattr(torchvision.io, "VideoReader"):
    torchvision.io.VideoReader, torchvision.set_video_backend = VideoReader, lambda _: None

for line in sys.stdin:
    root, indices, answer = json.loads(line)
    dataset = LeRobotDataset("test/local", root)
    items = [dataset[index] for index in indices or range(len(dataset))]
    arrays = {key: np.array([np.asarray(item[key]) for item in items]) for key in items[0]}
    for key in dataset.meta.camera_keys:
        arrays[key] = np.rint(arrays[key] * 255).astype(np.uint8)
    stats = {
        f"stats/{key}/{name}": it
        for key, figures in dataset.meta.stats.items()
        for name, it in figures.items()
    }
    np.savez(answer, num_episodes=dataset.num_episodes, num_frames=len(dataset), **arrays, **stats)
    print("done", flush=True)
