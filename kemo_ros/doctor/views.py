"""Whether the cameras still see what they saw when a dataset was recorded."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from kemo_ros.data.dataset import Dataset
from kemo_ros.data.frames import Frames
from kemo_ros.devices.interfaces import Finding
from kemo_ros.doctor.similarity import View, best_match
from kemo_ros.robot import Robot

_EPISODES = 8  # spread over the dataset, so the cost does not grow with it
_BRIGHTNESS_RATIO, _WARMTH_RATIO = 1.25, 1.15  # beyond the dataset's own range
_STEADY_SHARE = 0.1  # of the landmarks; fewer may be only the gripper, which a wrist camera always sees
_BLIND_RATIO = 4  # no change of pose makes a picture this much darker


class Footage:
    """One camera's pictures from the start and the middle of some episodes."""

    def __init__(self, starts: Sequence[np.ndarray], middles: Sequence[np.ndarray]) -> None:
        self.height_px, self.width_px = starts[0].shape[:2]
        first, later = list(map(View, starts)), list(map(View, middles))
        self.views = first + later
        # A camera that disagrees with itself rides on an arm, or faces a blank scene.
        self.steady = 2 * sum(map(_stayed, first, later)) > len(first)


def _stayed(start: View, middle: View) -> bool:
    match = best_match(middle, [start])
    return bool(match and match.in_place and match.landmarks > _STEADY_SHARE * len(start.points))


def sample(dataset: Dataset) -> dict[str, Footage]:
    starts, middles = [], []
    for index in sorted(set(np.linspace(0, len(dataset.episodes) - 1, _EPISODES, dtype=int))):
        episode = dataset.episodes[index]
        with Frames(dataset, episode) as frames:
            starts.append(frames.raw(0))
            middles.append(frames.raw(episode.length // 2))
    return {
        name: Footage([images[column] for images in starts], [images[column] for images in middles])
        for column, name in enumerate(dataset.cameras)
    }


def examine_views(
    robot: Robot, dataset: Dataset, footage: Mapping[str, Footage], pictures: Mapping[str, np.ndarray]
) -> Iterator[Finding]:
    """`pictures` holds a fresh one from each camera that gave any."""
    for name in footage:
        if name not in robot.camera_names:
            detail = f"the dataset has this camera, but the robot has {', '.join(robot.camera_names)}"
            yield Finding(f"view {name}", detail, "add or rename it in the robot file")
    for camera in robot.cameras:
        name, device = camera.name, f"view {camera.name}"
        if name not in footage:
            yield Finding(device, "not compared: the dataset has no such camera")
            continue
        if (recorded := dataset.identities.get(name, camera.identity)) != camera.identity:
            detail = f"the dataset was recorded with {recorded}, but the robot has {camera.identity}"
            yield Finding(device, detail, "bind this name to that camera, or start a new dataset")
        own = footage[name]
        if (own.width_px, own.height_px) != (camera.width_px, camera.height_px):
            detail = (
                f"the dataset has {own.width_px}x{own.height_px}, not {camera.width_px}x{camera.height_px}"
            )
            yield Finding(device, detail, "give the dataset's size in the robot file")
        elif name in pictures:
            yield from compare(name, pictures[name], footage)
        else:
            yield Finding(device, "not compared: there is no live picture")


def compare(name: str, picture: np.ndarray, footage: Mapping[str, Footage]) -> Iterator[Finding]:
    device, view, own = f"view {name}", View(picture), footage[name]
    match = best_match(view, own.views)
    if match and match.in_place:
        yield Finding(device, f"in place, by {match.landmarks} landmarks")
    elif twin := _seen_from(view, footage):
        next_step = "swap the cameras' mounts, or their serials or ports in the robot file"
        yield Finding(device, f"swapped: it shows what {twin} showed", next_step)
        return
    elif not own.steady and view.brightness * _BLIND_RATIO > min(other.brightness for other in own.views):
        yield Finding(device, "not judged: this view changes within episodes; retry with the arms at home")
        return
    elif match and own.steady:
        detail = f"moved by {match.shift:.0%} of the picture's width"
        yield Finding(device, detail, "aim it as it was, or record new demonstrations")
    else:
        next_step = "check that it is the right camera, uncovered, and aimed as it was"
        yield Finding(device, "nothing in the dataset's view is recognised", next_step)
    if changes := _light_changes(view, own.views):
        next_step = "restore the lighting, or set exposure_ms and white_balance_k to match"
        yield Finding(device, f"lit differently: {' and '.join(changes)} than in the dataset", next_step)


def _seen_from(view: View, footage: Mapping[str, Footage]) -> str | None:
    matches = ((name, best_match(view, other.views)) for name, other in footage.items())
    return next((name for name, match in matches if match and match.in_place), None)


def _light_changes(view: View, earlier: Sequence[View]) -> list[str]:
    changes = []
    for now, before, ratio, less, more in (
        (view.brightness, [other.brightness for other in earlier], _BRIGHTNESS_RATIO, "darker", "brighter"),
        (view.warmth, [other.warmth for other in earlier], _WARMTH_RATIO, "bluer", "redder"),
    ):
        if now * ratio < min(before):
            changes.append(f"{1 - now / min(before):.0%} {less}")
        elif now > max(before) * ratio:
            changes.append(f"{now / max(before) - 1:.0%} {more}")
    return changes
