"""A task that only memory solves.

A red or blue card shows while the gripper closes, and is then taken away. When a white light comes on, the
arm must turn one way for red and the other way for blue.
"""

import json

import numpy as np
from fakes.demonstrations import write_dataset

from kemo_ros.images import fit_square
from kemo_ros.robot import Robot
from kemo_ros.runtime.detection import Detection
from kemo_ros.runtime.keyframes import KeyframeFinder
from kemo_ros.runtime.policy import Observation

NAMES, INSTRUCTION, TURN_RAD = ["turn", "gripper"], "left right", 0.5
CARD_UNTIL = 30
CONFIG = """
format_version: 1
fine_tuning: {mode: full, visual_filter: false, gradient_checkpointing: false}
sample_every_s: 0.033
replan_s: 0.1
chunking_delay_s: 0.1
keyframe_delay_s: 0.1
memory: {name: kemo, settings: {slots: 2, heads: 2, gate_bias: 0, keyframe_weight: 1}}
logs: none
schedule:
  steps: 600
  batch_size: 16
  micro_batch_size: 16
  learning_rate: 4e-3
  warmup_steps: 20
  precision: float32
"""


def robot_settings(root="/cue"):
    limits = {"max_velocity": 8, "max_acceleration": 100}
    follower = {"driver": "ros2_control", "kind": "forward", "state_topic": f"{root}/joint_states"}
    return {
        "format_version": 1,
        "name": "cue",
        "driver": "hardware",
        "control_rate_hz": 60,
        "joints": [
            {"name": "turn", "lower": -1, "upper": 1, "home": 0, **limits},
            {"name": "gripper", "lower": 0, "upper": 1, "home": 1, **limits, "max_velocity": 1},
        ],
        "followers": [{"name": "arm", "controller": f"{root}/arm", "joints": NAMES, **follower}],
        "cameras": [
            {"name": "top", "driver": "topic", "topic": f"{root}/top", "width_px": 64, "height_px": 48}
        ],
    }


ROBOT = Robot.model_validate(robot_settings())


def picture(rng, card=None, light=False):
    """`card` is 1 for red and -1 for blue."""
    image = rng.integers(80, 100, (48, 64, 3), dtype=np.uint8)
    if card:
        top, left = rng.integers(4, size=2)
        image[12 + top : 44 + top, 14 + left : 46 + left] = (220, 30, 30) if card > 0 else (30, 30, 220)
    if light:
        image[:14] = 255
    return image


def episode(card, seed):
    """Joints, actions and images, and the frame at which the light comes on."""
    rng = np.random.default_rng(seed)
    go = int(rng.integers(36, 44))
    frames = np.arange(go + 11)
    # The turn lasts to the end: a tiny model cannot read from its joints how much of one is left.
    path = np.c_[card * TURN_RAD * np.maximum(frames - go, 0) / 10, 1 - np.clip(frames / 30, 0, 1)]
    joints = path[:-1] + rng.normal(0, 0.002, (len(frames) - 1, 2))
    images = [picture(rng, card * (frame < CARD_UNTIL), frame >= go) for frame in frames[:-1]]
    # The gripper is told to close at once, and is slow. Its command eases later, or it would count as unused.
    return joints, np.c_[path[1:, 0], 0.01 * (frames[1:] > go)], images, go


def write_demonstrations(root, count=16):
    episodes = [episode((-1) ** index, index) for index in range(count)]
    write_dataset(
        root,
        [parts[:2] for parts in episodes],
        NAMES,
        task=INSTRUCTION,
        images=lambda index, frame: episodes[index][2][frame][..., ::-1],
    )
    info = json.loads((root / "meta/info.json").read_text())
    (root / "meta/info.json").write_text(json.dumps(info | {"robot_type": ROBOT.name}))
    return root


def accuracy(policy, manifest, trials, remember=True, first_seed=2000):
    """The share of new episodes in which a LocalPolicy or a RemotePolicy turns the right way at the light."""
    detection, right = Detection(manifest.detector, manifest.rate_hz, NAMES, None), 0
    for trial in range(trials):
        card = (-1) ** trial
        joints, _, images, go = episode(card, first_seed + trial)
        finder = KeyframeFinder(detection, manifest.memory.method(), list)
        policy.begin()
        for frame in range(go + 1):
            seen = [fit_square(images[frame], manifest.image_px)]
            for keyframe in finder.push(joints[frame], seen)[1] * remember:
                policy.add(keyframe)
        plan = policy.plan(Observation(joints[go], seen, INSTRUCTION), np.random.default_rng(trial))
        right += plan.positions[-1, 0] * card > 0
    return right / trials
