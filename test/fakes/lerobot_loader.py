"""Runs in LeRobot's environment. For each request on standard input, saves what LeRobotDataset yields."""

import json
import sys

import numpy as np
from lerobot.datasets import LeRobotDataset

for line in sys.stdin:
    root, indices, answer = json.loads(line)
    dataset = LeRobotDataset("test/local", root, return_uint8=True)
    items = [dataset[index] for index in indices or range(len(dataset))]
    arrays = {key: np.array([np.asarray(item[key]) for item in items]) for key in items[0]}
    stats = {
        f"stats/{key}/{name}": it
        for key, figures in dataset.meta.stats.items()
        for name, it in figures.items()
    }
    np.savez(answer, num_episodes=dataset.num_episodes, num_frames=len(dataset), **arrays, **stats)
    print("done", flush=True)
