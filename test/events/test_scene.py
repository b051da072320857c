import cv2
import numpy as np
import pytest
from fakes.demonstrations import NAMES, pick_and_place

from kemo_ros.events.auto import AutoDetector
from kemo_ros.events.calibration import calibrate
from kemo_ros.events.detector import find_events
from kemo_ros.events.pictures import Sight

JOINTS, _ = pick_and_place()
SETTINGS = calibrate([JOINTS], [], NAMES, 30)
RESTING = np.repeat(JOINTS[:1], 150, axis=0)
TABLE = cv2.resize(np.random.default_rng(0).integers(60, 140, (8, 8, 3), np.uint8), (96, 96))


def patches(images):
    return np.array(
        [cv2.resize(image, (12, 12), interpolation=cv2.INTER_AREA) for image in images], float
    ).reshape(len(images), -1, 3)


def with_cup(x, image=TABLE):
    return cv2.circle(image.copy(), (int(x), 44), 5, (250, 10, 10), -1)


def watch(film, joints=RESTING, tokens=patches, settings=SETTINGS):
    """Only the second of two cameras sees anything happen."""
    return find_events(
        AutoDetector(settings, 30, NAMES, Sight(lambda frame: [TABLE, film(frame)], tokens)), joints
    )


def test_a_change_is_marked_once_where_it_settles():
    (event,) = watch(lambda frame: with_cup(np.interp(frame, [40, 70], [20, 80])))
    assert (event.accepted, event.reason) == (True, "the scene changed")
    assert 67 <= event.step <= 76
    assert event.confirmed_step - event.step == 6


def test_a_passing_cue_is_caught_each_time():
    events = watch(lambda frame: with_cup(44) if frame % 40 >= 34 else TABLE)
    assert [event.step // 40 for event in events if event.accepted and event.step % 40 >= 34] == [0, 1, 2]


def test_a_change_still_under_way_is_kept_when_the_robot_sets_off():
    events = watch(
        lambda frame: with_cup(3 * frame - 50) if frame > 20 else TABLE, np.r_[RESTING[:40], JOINTS[30:60]]
    )
    assert [20 < event.step < 40 for event in events if event.accepted] == [True]


def test_noise_exposure_and_a_shaking_camera_never_reach_the_encoder():
    def film(frame):
        rng = np.random.default_rng(frame)
        shaken = np.roll(with_cup(44), rng.integers(2), axis=1)[:, 1:]
        return (shaken * rng.uniform(0.7, 1.2) + rng.normal(0, 6, shaken.shape)).clip(0, 255).astype(np.uint8)

    assert watch(film, tokens=pytest.fail) == []


def test_the_encoder_can_overrule_the_pixels():
    (event,) = watch(
        lambda frame: with_cup(44) if frame > 60 else TABLE, tokens=lambda _: patches([TABLE] * 2)
    )
    assert not event.accepted
    assert event.visual_change == pytest.approx(0)


def test_the_robots_own_motion_is_no_change():
    events = watch(lambda frame: with_cup(10 + 70 * JOINTS[max(frame - 3, 0), 0]), JOINTS)
    assert [event.reason for event in events] == ["gripper fell", "gripper rose"]


def test_no_picture_is_fetched_when_the_scene_is_not_watched():
    assert watch(pytest.fail, settings=SETTINGS.model_copy(update={"watch_scene": False})) == []
