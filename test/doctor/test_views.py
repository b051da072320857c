import itertools

import av
import cv2
import numpy as np
import pytest

from kemo_ros.data.dataset import Dataset
from kemo_ros.data.frames import Frames
from kemo_ros.doctor.views import Footage, compare, sample


@pytest.fixture(scope="module")
def scenes(shared_data):
    """For each DROID episode: its start and middle as footage, and its last pictures as today's."""
    result = []
    for folder in sorted(shared_data.glob("droid-franka/videos/*/*")):
        footage, today = {}, {}
        for number, name in enumerate(("left", "right", "wrist")):
            with av.open(str(folder / f"{number}.mp4")) as file:
                frames = list(file.decode(video=0))
            start, middle, today[name] = (
                frames[n].to_ndarray(format="rgb24") for n in (0, len(frames) // 2, -1)
            )
            footage[name] = Footage([start], [middle])
        result.append((footage, today))
    assert len(result) == 11
    return result


def faults(name, picture, footage):
    return " | ".join(finding.detail for finding in compare(name, picture, footage) if finding.next_step)


def turned(picture, shift=0.0, degrees=0):
    height, width = picture.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1) + [[0, 0, shift * width], [0, 0, 0]]  # noqa: RUF005
    return cv2.warpAffine(picture, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)


def test_moving_the_arm_and_the_objects_is_not_moving_a_camera(scenes):
    found = [faults(name, picture, footage) for footage, today in scenes for name, picture in today.items()]
    # In one scene the picture's light changed during the episode.
    assert [text[:15] for text in found if text] == ["lit differently"]


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda picture: turned(picture, shift=0.03), "moved by 3%"),
        (lambda picture: turned(picture, shift=-0.1), "moved by 10%"),
        (lambda picture: turned(picture, degrees=8), "moved by"),
        (lambda picture: (picture * 0.6).astype(np.uint8), "darker"),
        (lambda picture: np.clip(picture * [0.85, 1, 1.15], 0, 255).astype(np.uint8), "bluer"),
    ],
)
def test_a_moved_or_relit_fixed_camera_is_found(scenes, change, fault):
    found = [
        faults(name, change(today[name]), footage) for footage, today in scenes for name in ("left", "right")
    ]
    # Dimming takes the one picture that had brightened back into range.
    assert sum(fault in text for text in found) == (21 if fault == "darker" else 22)


def test_swapped_cameras_are_named(scenes):
    for footage, today in scenes:
        for name, other in (("left", "right"), ("right", "left"), ("wrist", "left")):
            assert faults(name, today[other], footage) == f"swapped: it shows what {other} showed"


def test_a_covered_lens_and_another_room_are_faults(scenes):
    for (footage, today), (_, elsewhere) in itertools.pairwise(scenes):
        assert "nothing in the dataset's view" in faults("wrist", np.zeros_like(today["wrist"]), footage)
        assert "nothing in the dataset's view" in faults("left", elsewhere["left"], footage)


def test_a_camera_on_an_arm_is_judged_only_at_a_recorded_pose(shared_data):
    dataset = Dataset(shared_data / "cr5-banana")
    footage = sample(dataset)
    with Frames(dataset, dataset.episodes[0]) as frames:
        (start,) = frames.raw(0)
    assert next(compare("top", start, footage)).detail.startswith("in place")
    (finding,) = compare("top", turned(start, shift=0.2), footage)
    assert (finding.detail[:10], finding.next_step) == ("not judged", "")
