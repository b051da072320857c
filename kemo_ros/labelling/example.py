"""A recorded demonstration, as a memory is given it ahead of a rollout."""

from collections.abc import Sequence

import numpy as np

from kemo_ros.data.dataset import Dataset, Episode
from kemo_ros.data.frames import Frames
from kemo_ros.errors import FileError
from kemo_ros.events.pictures import Images
from kemo_ros.memory.method import Method
from kemo_ros.robot import by_name
from kemo_ros.runtime.detection import Detection
from kemo_ros.runtime.keyframes import Keyframe, KeyframeFinder

# Their keyframes are held in memory for the whole run.
MAX_EXAMPLES_S = 1200


def check_examples(dataset: Dataset, joints: Sequence[str], cameras: Sequence[str], rate_hz: float) -> None:
    for what, own, wanted in (
        ("joint", dataset.joint_names, joints),
        ("action for", dataset.action_names, joints),
        ("camera", dataset.cameras, cameras),
    ):
        if missing := [name for name in wanted if name not in own]:
            raise FileError(dataset.root, f"has no {what} '{missing[0]}', which the model needs")
    if dataset.rate_hz != rate_hz:
        raise FileError(dataset.root, f"is at {dataset.rate_hz:g} Hz, but the model at {rate_hz:g} Hz")
    if (length_s := sum(episode.length for episode in dataset.episodes) / rate_hz) > MAX_EXAMPLES_S:
        raise FileError(dataset.root, f"holds {length_s:.0f} s; examples may last {MAX_EXAMPLES_S} s in all")


def example_keyframes(
    dataset: Dataset,
    episode: Episode,
    detection: Detection,
    method: Method,
    cameras: Sequence[str],
    image_px: int,
) -> list[Keyframe[Images]]:
    """What the memory would have been given, had it watched. Ids stay below the episode's length."""
    joints = by_name(dataset.joints(episode), dataset.joint_names, detection.joint_names)
    actions = by_name(dataset.actions(episode), dataset.action_names, detection.joint_names)
    order = [list(dataset.cameras).index(name) for name in cameras]
    with Frames(dataset, episode) as frames:

        def look(index: int) -> np.ndarray:
            return frames.fitted(index, image_px)[order]

        finder, found = KeyframeFinder(detection, method, look), []
        for index in range(episode.length):
            found += finder.push(joints[index], index)[1]
            finder.commanded(actions[index])
        return [Keyframe(it.id, look(it.frame), it.joints, it.sampled, it.action) for it in found]
