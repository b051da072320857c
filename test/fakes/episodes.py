"""Small episodes whose every value follows from their instruction, so that any reader can be checked."""

import numpy as np

from kemo_ros.data.dataset import Dataset
from kemo_ros.data.frames import Frames
from kemo_ros.data.layout import CAPTURE_TIME, TAKEOVER
from kemo_ros.data.recording import Row
from kemo_ros.robot import Robot
from kemo_ros.step import step_time_ns

START_NS = 1_800_000_000_123_456_789  # too long for a float64
# Two cameras' or frames' colours differ by far more than this, and the codec by far less.
_COLOUR_TOLERANCE = 6


def small_rig(width_px=64, height_px=48):
    robot = Robot.load()
    size = {"width_px": width_px, "height_px": height_px}
    return robot.model_copy(update={"cameras": tuple(it.model_copy(update=size) for it in robot.cameras[:2])})


def rows(number, length=None):
    """The steps of the episode whose instruction is `task {number}`."""
    random, steps = np.random.default_rng(number), []
    for step in range(length or 3 + number % 4 * 4):
        joints, action = random.normal(number, 1, (2, 14)).astype(np.float32)
        quarters = random.integers(20, 236, (2, 2, 2, 3), np.uint8)
        stamp_ns = step_time_ns(START_NS + number * 10**11, step, 30)
        stamps_ns = (stamp_ns + random.integers(0, 10**7, 2)).tolist()
        steps.append(
            Row(joints, action, quarters.repeat(24, 1).repeat(32, 2), stamp_ns, stamps_ns, step % 3 == 1)
        )
    return steps


def record(recording, number, steps=None):
    take = recording.begin(f"task {number}")
    for row in steps or rows(number):
        take.add(row)
    return take.save()


def assert_episode(instruction, joints, actions, stamps_ns, takeover, images):
    """Return the episode's number, having checked that everything read is what was recorded."""
    expected = rows(number := int(instruction.removeprefix("task ")))
    np.testing.assert_array_equal(joints, [row.joints for row in expected])
    np.testing.assert_array_equal(actions, [row.action for row in expected])
    assert list(stamps_ns) == [[row.joints_stamp_ns, *row.image_stamps_ns] for row in expected]
    assert list(takeover) == [row.takeover for row in expected]
    filmed = np.array([row.images for row in expected])
    assert images.shape == filmed.shape
    assert np.abs(images.astype(int) - filmed).mean(axis=(2, 3, 4)).max() < _COLOUR_TOLERANCE
    return number


def read_back(root):
    """The numbers of a dataset's episodes, each checked in full."""
    dataset, numbers = Dataset(root), []
    for episode in dataset.episodes:
        with Frames(dataset, episode) as frames:
            images = np.array([frames.raw(index) for index in range(episode.length)])
        extras = (dataset.column(episode, name).to_pylist() for name in (CAPTURE_TIME, TAKEOVER))
        vectors = dataset.joints(episode), dataset.actions(episode)
        numbers.append(assert_episode(episode.instruction, *vectors, *extras, images))
    return numbers
