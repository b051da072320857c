import numpy as np
import pytest
from fakes.demonstrations import (
    ARM,
    GRASP_S,
    NAMES,
    RELEASE_S,
    arm,
    auto_keyframes,
    curve,
    pick_and_place,
    unnamed,
)

from kemo_ros.events.auto import AutoDetector
from kemo_ros.events.calibration import calibrate
from kemo_ros.events.detector import find_events

TRUTH_S = [GRASP_S, RELEASE_S]
EPISODES, COMMANDS = zip(*map(pick_and_place, range(4)), strict=True)
PRESSES = [(0.5, 0), (2, 1), (3, 0.6), (4, 1), (5, 0.6), (6, 1), (8, 0)]


def assert_at(found, times_s, rate_hz=30, within_s=0.25):
    for steps in found:
        assert [step / rate_hz for step in steps] == pytest.approx(times_s, abs=within_s)


@pytest.mark.parametrize("names", [NAMES, unnamed(7), [*ARM, "Jaw"]])
@pytest.mark.parametrize("rate_hz", [10, 30, 50])
def test_grasp_and_release_are_found_at_any_rate_named_or_not(names, rate_hz):
    episodes = [pick_and_place(seed, rate_hz)[0] for seed in range(3)]
    assert_at(auto_keyframes(episodes, names, rate_hz), TRUTH_S, rate_hz)


@pytest.mark.parametrize(
    "gains", [57.3, [57.3] * 6 + [0.04], [1] * 6 + [-100], [652, -300, 90, 200, 100, 150, 900]]
)
def test_units_and_polarity_change_nothing(gains):
    rescaled = [(joints + 0.5) * gains for joints in EPISODES]
    assert auto_keyframes(rescaled, unnamed(7)) == auto_keyframes(EPISODES, unnamed(7))


@pytest.mark.parametrize("seed", range(8))
def test_long_pauses_and_noise_change_nothing(seed):
    rng = np.random.default_rng(seed)
    frames = np.repeat(np.arange(300), 1 + 300 * (rng.random(300) < 0.02))
    altered = [joints[frames] + rng.normal(0, 0.004, (len(frames), 7)) for joints in EPISODES]
    found = auto_keyframes(altered, unnamed(7), commands=[commands[frames] for commands in COMMANDS])
    assert_at(
        [frames[steps] for steps in found], np.divide(auto_keyframes(EPISODES, NAMES)[0], 30), within_s=0.1
    )


def test_a_wide_object_among_narrow_ones_is_still_grasped():
    assert_at(auto_keyframes([*EPISODES, pick_and_place(width=0.82)[0]], NAMES), TRUTH_S)


def test_a_stroke_in_two_goes_is_one_event_and_a_tremor_none():
    gripper = curve(
        [(3, 1), (3.4, 0.3), (5, 0.3), (5.2, 0.35), (5.4, 0.3), (7, 0.3), (7.3, 0.6), (8.5, 0.6), (9, 1)]
    )
    assert_at(auto_keyframes([np.c_[EPISODES[0][:, :6], gripper]], NAMES), TRUTH_S)


@pytest.mark.parametrize(
    "names", [unnamed(14), [f"{side}_{name}" for side in ("left", "right") for name in NAMES]]
)
def test_two_grippers_at_one_instant_give_two_keyframes_in_order(names):
    for steps in auto_keyframes([np.c_[joints, joints] for joints in EPISODES], names):
        assert_at([steps], [GRASP_S, GRASP_S, RELEASE_S, RELEASE_S])
        assert steps == sorted(set(steps))


def test_an_unnamed_gripper_is_found_in_any_column():
    assert_at(auto_keyframes([np.roll(joints, 3, axis=1) for joints in EPISODES], unnamed(7)), TRUTH_S)


@pytest.mark.parametrize("named", [True, False])
def test_a_hand_is_one_gripper(named):
    def with_hand(joints):
        return np.c_[joints[:, 6:] * [1, 0.8, -1.2, 0.9], joints[:, :6]]

    names = [*(f"finger{number}" for number in range(4)), *ARM] if named else unnamed(10)
    found = auto_keyframes([*map(with_hand, EPISODES)], names, commands=[*map(with_hand, COMMANDS)])
    assert_at(found, TRUTH_S)


def test_speeds_and_angles_that_wrap_are_not_taken_for_grippers():
    joints = EPISODES[0]
    roll = np.angle(-np.exp(0.05j * np.sin(np.arange(300) / 15)))  # a tool that points straight down
    assert_at(auto_keyframes([np.c_[roll, joints]], unnamed(8)), TRUTH_S)
    assert_at(
        auto_keyframes([np.c_[joints, 30 * np.gradient(joints[:, 6])]], [*NAMES, "gripper.vel"]), TRUTH_S
    )


def test_a_switched_gripper_on_a_resting_arm_counts_every_switch():
    joints = np.c_[np.zeros((100, 6)), np.arange(100) // 10 % 2]
    assert auto_keyframes([joints], NAMES, rate_hz=10) == [list(range(10, 100, 10))]


@pytest.mark.parametrize(
    "idle",
    [
        np.ones(300),
        np.random.default_rng(0).normal(0, 0.01, 300),
        0.0015 * (np.random.default_rng(0).random(300) < 0.3),
        1 + 0.003 * np.sin(np.arange(300) / 20),
    ],
    ids=["constant", "noisy", "flickering", "drifting"],
)
def test_three_presses_are_three_events_and_an_idle_gripper_none(idle):
    assert_at(auto_keyframes([np.c_[arm(PRESSES), idle]], NAMES), [2, 4, 6])


def test_three_scoops_with_a_held_tool_are_three_events():
    path = arm(
        [
            (0.3, 0),
            (1, 0.3),
            (1.6, 0.3),
            (3, 1),
            (4, 0.6),
            (5, 1),
            (6, 0.6),
            (7, 1),
            (8.4, 0.3),
            (9.2, 0.3),
            (10, 0),
        ]
    )
    gripper = curve([(1.1, 1), (1.5, 0), (8.6, 0), (9, 1)])
    assert_at(auto_keyframes([np.c_[path, gripper]], NAMES), [1.3, 3, 5, 7, 8.8], within_s=0.3)


def test_one_arms_motion_does_not_hide_the_others_presses():
    names = [f"{side}_{name}" for side in ("left", "right") for name in ARM]
    assert_at(auto_keyframes([np.c_[arm(PRESSES), 3 * arm([(0, 0), (10, 1)])]], names), [2, 4, 6])


def test_an_odd_detour_is_no_event_when_grippers_explain_the_task():
    detour = np.c_[arm([(0.5, 0), (1.2, 0.7), (1.8, 0.2), (2.8, 1), (7.6, 1), (9.5, 0)]), EPISODES[0][:, 6]]
    assert_at(auto_keyframes([*EPISODES, detour], NAMES), TRUTH_S)


@pytest.mark.parametrize("frames", [1, 2, 12, 300])
@pytest.mark.parametrize("names", [NAMES, unnamed(7)])
@pytest.mark.filterwarnings("error")
def test_frozen_or_tiny_recordings_give_nothing(frames, names):
    joints = np.full((frames, 7), 0.7)
    assert auto_keyframes([joints], names, commands=[joints]) == [[]]


@pytest.mark.parametrize("seed", range(10))
def test_any_motion_gives_causal_events_in_order(seed):
    rng = np.random.default_rng(seed)
    names = [f"{side}_{name}" for side in ("left", "right") for name in NAMES]
    joints = np.column_stack(
        [curve(list(zip(np.sort(rng.uniform(0, 10, 14)), rng.random(14), strict=True))) for _ in names]
    )
    settings = calibrate([joints], [], names, 30)
    whole, start = (
        find_events(AutoDetector(settings, 30, names, None), part) for part in (joints, joints[:150])
    )
    assert repr(start) == repr([event for event in whole if event.confirmed_step < 150])
    assert all(event.frame == event.step <= event.confirmed_step for event in whole)
    steps = [event.step for event in whole if event.accepted]
    assert len(steps) > 5
    assert steps == sorted(set(steps))


def test_saliency_is_one_at_rest_and_lower_in_motion():
    detector, values = AutoDetector(calibrate(EPISODES, [], NAMES, 30), 30, NAMES, None), []
    for row in EPISODES[0]:
        detector.push(row, None)
        values.append(detector.saliency)
    assert values[10] == values[-1] == 1
    assert values[50] < 0.6
