"""Made-up demonstrations whose events are known, and a plain LeRobot v2.1 dataset to hold them."""

import json

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kemo_ros.events.auto import AutoDetector
from kemo_ros.events.calibration import calibrate
from kemo_ros.events.detector import find_events

ARM = [f"joint{number}" for number in range(1, 7)]
NAMES = [*ARM, "gripper"]
GRASP_S, RELEASE_S = 3.2, 7.2


def curve(points, rate_hz=30, duration_s=10):
    """Eases through (time, value) points."""
    times, values = np.array(points, float).T
    place = np.interp(np.arange(duration_s * rate_hz) / rate_hz, times, np.arange(len(times)))
    eased = np.floor(place) + (1 - np.cos(np.pi * (place % 1))) / 2
    return np.interp(eased, np.arange(len(times)), values)


def arm(points, seed=0, rate_hz=30):
    return np.outer(curve(points, rate_hz), np.random.default_rng(seed).uniform(0.5, 1, 6)) + 0.3


def pick_and_place(seed=0, rate_hz=30, width=0.3):
    """Joints and commands. The gripper is told to close fully, and stops at the object's `width`."""
    joints = arm([(0.5, 0), (2.8, 1), (3.6, 1), (6.8, 0.6), (7.6, 0.6), (9.5, 0)], seed, rate_hz)
    command = curve([(3, 1), (3.4, 0), (7, 0), (7.4, 1)], rate_hz)
    return np.c_[joints, np.maximum(command, width)], np.c_[joints, command]


def unnamed(count):
    return [f"motor_{joint}" for joint in range(count)]


def auto_keyframes(episodes, names, rate_hz=30, commands=()):
    settings = calibrate(episodes, commands, names, rate_hz)
    found = (find_events(AutoDetector(settings, rate_hz, names, None), joints) for joints in episodes)
    return [[event.step for event in events if event.accepted] for events in found]


def write_dataset(root, episodes, names=NAMES, action_names=None, task="pick", images=None, timestamps=None):
    """`episodes` are (joints, actions). `images(episode, frame)` and `timestamps(episode)` add columns."""
    features = {
        key: {"dtype": "float32", "shape": [len(its)], "names": its}
        for key, its in (("observation.state", names), ("action", action_names or names))
    }
    if images:
        features["observation.images.top"] = {"dtype": "image", "shape": [64, 64, 3]}
    (root / "meta").mkdir(parents=True)
    info = {"codebase_version": "v2.1", "fps": 30, "chunks_size": 1000, "features": features}
    (root / "meta/info.json").write_text(json.dumps(info | {"data_path": "{episode_index}.parquet"}))
    listing = []
    for index, (joints, actions) in enumerate(episodes):
        columns = {
            "observation.state": list(joints.astype(np.float32)),
            "action": list(actions.astype(np.float32)),
            "episode_index": [index] * len(joints),
            "task_index": [0] * len(joints),
            "timestamp": timestamps(index) if timestamps else np.arange(len(joints)) / 30,
        }
        if images:
            encoded = (cv2.imencode(".png", images(index, frame))[1] for frame in range(len(joints)))
            columns["observation.images.top"] = [{"bytes": png.tobytes()} for png in encoded]
        pq.write_table(pa.table(columns), root / f"{index}.parquet")
        listing.append(json.dumps({"episode_index": index, "length": len(joints), "tasks": [task]}))
    (root / "meta/episodes.jsonl").write_text("\n".join(listing))
    (root / "meta/tasks.jsonl").write_text(json.dumps({"task_index": 0, "task": task}))
    return root
