import math

import numpy as np
import pytest
import yaml

from kemo_ros.devices.interfaces import DeviceError

TICK = math.tau / 4096


def saved(rig, role, name):
    return yaml.safe_load(rig.calibration(role, name).read_text())


def test_negative_positions_calibrate_to_sane_zeros_and_the_arm_starts_where_it_is(gello):
    wire, expected = gello.leaders["arm"], saved(gello, "leader", "arm")
    gello.calibration("leader", "arm").unlink()

    def pose_by_eye_below_zero(prompt):
        wire.obey(prompt)
        if "pose" in prompt:
            wire.positions = wire.positions + np.array([0.25, -0.2, 0.1, 0.3, -0.3, 0.15, 0])
            for servo in wire.servos.values():
                servo.shaft -= 8192
                assert servo.position < 0
        else:
            wire.servos[7].shaft = 700 if ": open" in prompt else -300

    gello.calibrate("leader", "arm", pose_by_eye_below_zero)
    expected["joints"][6] |= {"zero_ticks": 4096 - 300, "travel_ticks": 1000}
    assert saved(gello, "leader", "arm") == expected
    wire.positions = wire.home
    wire.servos[7].shaft = -50
    with gello.open("leader", "arm") as leader:
        assert leader.read().positions == pytest.approx([*wire.home[:6], 0.25], abs=TICK)


@pytest.mark.parametrize(
    ("when", "joint", "position", "message"),
    [
        ("park pose", 4, 0.6, "joint5 reads 34 degrees away from the pose"),
        ("home pose", 1, 0.0, "joint2 hardly moved"),
        (": open", 6, 0.02, "gripper moved 2 degrees"),
        (": open", 6, 3.0, "gripper moved 363 degrees"),
    ],
)
def test_an_implausible_reading_is_refused_and_the_old_file_kept(gello, when, joint, position, message):
    wire, before = gello.leaders["arm"], gello.calibration("leader", "arm").read_bytes()

    def slip(prompt):
        wire.obey(prompt)
        if when in prompt:
            wire.positions = np.where(np.arange(7) == joint, position, wire.positions)

    with pytest.raises(DeviceError, match=message):
        gello.calibrate("leader", "arm", slip)
    assert gello.calibration("leader", "arm").read_bytes() == before


def test_a_wrong_sign_is_caught(gello):
    gello.edit("leaders", "arm", reversed=[2, 4])
    with pytest.raises(DeviceError, match=r"joint3 moved the wrong way.*servo 3 counts backwards: add it to"):
        gello.calibrate("leader", "arm", gello.leaders["arm"].obey)


def test_a_known_zero_is_checked_and_never_moved_to_fit_the_pose(aloha):
    wire = aloha.leaders["left"]
    wire.positions = [0, -1.8, 1.55, 0, 0, 0, 1]
    with pytest.raises(DeviceError, match="left_wrist_angle reads 90 degrees away"):
        aloha.calibrate("leader", "left", lambda _: None)


def test_calibration_removes_the_factory_delay(gello):
    wire = gello.leaders["arm"]
    for servo in wire.servos.values():
        servo.return_delay = 250
    gello.calibrate("leader", "arm", wire.obey)
    assert not any(servo.return_delay for servo in wire.servos.values())


def test_a_holding_arm_goes_limp_only_after_a_warning(aloha):
    wire, asked = aloha.followers["left"], []
    aloha.open("follower", "left").close()
    aloha.calibrate(
        "follower", "left", lambda prompt: (asked.append((prompt, wire.holding)), wire.obey(prompt))
    )
    assert "will now go limp" in asked[0][0]
    assert [holding for _, holding in asked] == [True, False, False, False]
    assert not any(servo.moves for servo in wire.servos.values())


@pytest.mark.parametrize("reverse_shadow", [False, True])
def test_shadows_are_aligned_in_either_drive_mode(aloha, reverse_shadow):
    wire = aloha.followers["left"]
    servo, shadow = wire.servos[2], wire.servos[3]
    servo.drive_mode, shadow.drive_mode = int(not reverse_shadow), int(reverse_shadow)
    shadow.misalignment, shadow.homing_offset = 45, -7
    aloha.calibrate("follower", "left", wire.obey)
    assert shadow.position == servo.position
    aloha.open("follower", "left").close()


def test_a_shadow_too_far_out_is_left_as_it_was(aloha):
    wire = aloha.followers["left"]
    wire.servos[5].misalignment, wire.servos[5].homing_offset = -1500, 3
    with pytest.raises(DeviceError, match="shadow 5 is 1497 ticks from servo 4"):
        aloha.calibrate("follower", "left", wire.obey)
    assert wire.servos[5].homing_offset == 3


@pytest.mark.parametrize("role", ["leader", "follower"])
def test_an_uncalibrated_arm_does_not_open(aloha, role):
    aloha.calibration(role, "left").unlink()
    with pytest.raises(DeviceError, match=f"{role} left: not calibrated .*; run `kemo calibrate`"):
        aloha.open(role, "left")


@pytest.mark.parametrize(
    "change",
    [{"port": "/dev/other"}, {"ids": [1, 2, 4, 6, 7, 9, 8]}, {"reversed": [1]}, {"zero_ticks": 1024}],
)
def test_a_calibration_for_other_wiring_is_refused(aloha, change):
    aloha.edit("leaders", "left", **change)
    with pytest.raises(DeviceError, match=f"made before '{next(iter(change))}' changed"):
        aloha.open("leader", "left")


def test_a_follower_on_a_leaders_port_is_refused(aloha):
    aloha.leaders["left"].servos = aloha.followers["left"].servos
    with pytest.raises(DeviceError, match="servo 1 has another model"):
        aloha.open("leader", "left")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format_version: 1", "format_version: 2", "format_version"),
        ("zero_ticks: 2048", "zero_ticks: 4294967000", "zero_ticks"),
        ("travel_ticks: 1377", "travel_ticks: 0", "not a gripper's travel"),
        ("joints:", "joints: [", "line"),
    ],
)
def test_a_damaged_file_is_refused(aloha, old, new, message):
    path = aloha.calibration("leader", "left")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(DeviceError, match=f"{message}.*run `kemo calibrate`"):
        aloha.open("leader", "left")
