import math
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from fakes.dynamixel_servo import XL430

from kemo_ros.devices.interfaces import DeviceError

TICK = math.tau / 4096


@pytest.fixture
def wire(aloha):
    return aloha.followers["left"]


@pytest.fixture
def follower(aloha):
    with aloha.open("follower", "left") as follower:
        yield follower


def moves(wire):
    return {servo.id: servo.moves for servo in wire.servos.values() if servo.moves}


def read_until(follower, done=lambda: False):
    deadline = time.monotonic() + 10
    while not done() and time.monotonic() < deadline:
        follower.read()


def test_enabling_holds_where_it_was_found_whatever_goals_were_left(aloha, wire):
    wire.positions = found = [1.0, -0.5, 0.4, -2.0, 1.1, 0.3, 0.5]
    for servo in wire.servos.values():
        servo.goal = 1234
    with aloha.open("follower", "left") as follower:
        assert wire.holding
        assert follower.read().positions == pytest.approx(found, abs=TICK)
    assert not moves(wire)


@pytest.mark.parametrize(
    "left_behind",
    [{"mode": 16}, {"mode": 1}, {"mode": 4}, {"watchdog": -1}, {"watchdog": 5}, {"profile_velocity": 2000}],
    ids=str,
)
def test_another_programs_settings_are_undone_without_motion(aloha, wire, left_behind):
    for servo in wire.servos.values():
        vars(servo).update(left_behind, drive_mode=servo.drive_mode | 0b1100)
    with aloha.open("follower", "left") as follower:
        assert not moves(wire)
        follower.command(wire.home)
        follower.hold()
    assert wire.positions == pytest.approx(wire.home, abs=TICK)
    assert [servo.mode for servo in wire.servos.values()] == [3] * 8 + [5]
    assert [servo.drive_mode for servo in wire.servos.values()] == [0, 1, 0, 1, 0, 0, 1, 0, 0]
    assert not any(servo.watchdog for servo in wire.servos.values())


@pytest.mark.parametrize("goal_follows_shaft", [False, True])
def test_joints_turned_past_a_whole_turn_while_limp_do_not_leap(aloha, wire, goal_follows_shaft):
    for servo in wire.servos.values():
        servo.goal_follows_shaft = goal_follows_shaft
    wire.servos[8].shaft, wire.servos[6].shaft = 4096 + 300, -200
    aloha.open("follower", "left").close()
    assert wire.holding
    assert not moves(wire)


def test_a_gripper_whose_travel_crosses_the_turn_follows_from_either_side(aloha, wire):
    path, servo = aloha.calibration("follower", "left"), wire.servos[9]
    text = path.read_text().replace("zero_ticks: 1643", "zero_ticks: 300")
    path.write_text(text.replace("travel_ticks: 1377", "travel_ticks: -1000"))
    for power_on in (200, -600):
        servo.shaft = power_on
        wire.power_cycle()
        with aloha.open("follower", "left") as follower:
            assert servo.shaft == power_on
            follower.command(np.array([*wire.park[:6], 0.5]))
        assert servo.shaft == -200


def test_enabling_survives_lost_writes_and_replies(aloha, wire):
    wire.on_write = lambda _: setattr(wire, "lose_writes", 1)  # every other write
    wire.faults.extend([None, None, None, None, "lost"] * 6)
    aloha.open("follower", "left").close()
    assert wire.holding
    assert not moves(wire)


def test_reopening_a_holding_arm_keeps_its_torque_its_height_and_its_grip(aloha, wire):
    wire.servos[9].stop = (2000, 4000)  # an object in the hand
    with aloha.open("follower", "left") as follower:
        follower.command(np.array([*wire.home[:6], 0]))
    goals = [servo.goal for servo in wire.servos.values()]
    wire.servos[2].stop = (wire.servos[2].shaft + 12,) * 2  # sagging under its load
    wire.servos[2].shaft += 12
    aloha.open("follower", "left").close()
    assert [servo.goal for servo in wire.servos.values()] == goals
    assert not any(("torque", 0) in servo.writes for servo in wire.servos.values())


def test_an_arm_holding_in_another_mode_is_refused_rather_than_dropped(aloha, wire):
    wire.servos[4].mode, wire.servos[4].torque = 4, 1
    with pytest.raises(DeviceError, match="servo 4 is holding in another program's mode"):
        aloha.open("follower", "left")
    assert not any(servo.writes for servo in wire.servos.values())


def test_a_gripper_left_holding_without_a_current_limit_gets_one(aloha, wire):
    gripper = wire.servos[9]
    gripper.torque, gripper.goal = 1, gripper.position
    aloha.open("follower", "left").close()
    assert (gripper.mode, gripper.torque, gripper.moves) == (5, 1, [])


def test_an_arm_resting_just_past_a_limit_creeps_in_and_one_far_past_is_refused(aloha, wire):
    shoulder = wire.servos[2]
    shoulder.shaft = 841 - 200
    with pytest.raises(DeviceError, match=r"left_shoulder is 0\.31 rad beyond"):
        aloha.open("follower", "left")
    shoulder.shaft = 841 - 25
    speeds = []
    wire.on_write = lambda _: speeds.extend([shoulder.profile_velocity] * (len(shoulder.moves) - len(speeds)))
    aloha.open("follower", "left").close()
    assert moves(wire) == {2: [(816, 841)]}
    assert 0 < speeds[0] * 0.229 * 6 < 16  # degrees a second


def test_commands_reach_both_servos_of_a_joint_within_their_limits(follower, wire):
    follower.command(np.array([math.pi / 2, -3, 0.5, 0, 0, -math.pi / 4, 2]))
    follower.hold()
    goals = [servo.goal for servo in wire.servos.values()]
    assert goals == [3072, 841, 841, 2374, 2374, 2048, 2048, 1536, 3020]


def test_a_goal_after_a_gap_is_approached_at_about_the_joints_top_speed(aloha, wire):
    aloha.edit("joints", "left_elbow", max_velocity=1)
    aloha.open("follower", "left").close()
    speeds = [servo.profile_velocity * 0.229 * math.tau / 60 for servo in wire.servos.values()]
    assert speeds == pytest.approx([3.14, 3.14, 3.14, 1.25, 1.25, 3.14, 3.14, 3.14, 0], abs=0.03)


def test_gripper_force_comes_from_the_robot_file(aloha, wire):
    aloha.edit("followers", "left", gripper_current_ma=269)
    aloha.open("follower", "left").close()
    assert (wire.servos[9].mode, wire.servos[9].goal_current) == (5, 100)
    aloha.edit("followers", "left", gripper_current_ma=900)
    with pytest.raises(DeviceError, match="gripper_current_ma is 900, but servo 9 allows 538"):
        aloha.open("follower", "left")


@pytest.mark.parametrize("positions", [np.zeros(6), np.zeros((1, 7)), np.full(7, np.nan), np.full(7, np.inf)])
def test_a_malformed_command_is_refused_and_moves_nothing(follower, wire, positions):
    with pytest.raises(DeviceError, match="7 finite positions"):
        follower.command(positions)
    follower.hold()
    assert not moves(wire)


@pytest.mark.parametrize("finish", ["hold", "close"])
def test_a_lost_last_command_still_arrives(follower, wire, finish):
    wire.lose_writes = 2
    follower.command(wire.home)
    getattr(follower, finish)()
    assert wire.positions == pytest.approx(wire.home, abs=TICK)
    assert wire.holding


def test_reading_mends_a_lost_goal_and_notices_refused_ones(follower, wire):
    wire.lose_writes = 1
    follower.command(wire.home)
    read_until(follower, lambda: moves(wire))
    assert wire.positions == pytest.approx(wire.home, abs=TICK)
    wire.servos[6].watchdog = -1
    follower.command(wire.home + 0.1)
    with pytest.raises(DeviceError, match="servo 6 refuses Goal Position"):
        read_until(follower)


def test_a_shutdown_in_a_shadow_is_named_and_the_rest_keep_holding(follower, wire):
    wire.servos[3].shut_down(5)
    for _ in range(2):
        with pytest.raises(DeviceError, match="follower left: servo 3 reports a hardware alert: overload"):
            read_until(follower)
    follower.close()
    assert [servo.id for servo in wire.servos.values() if not servo.torque] == [3]


def test_a_servo_that_restarts_limp_is_a_fault_and_stays_limp(follower, wire):
    wire.servos[7].power_cycle()
    with pytest.raises(DeviceError, match="servo 7 has gone limp"):
        read_until(follower)
    assert not wire.servos[7].torque


def test_closing_after_an_unplug_raises_nothing(follower, wire):
    follower.command(wire.home)
    wire.unplug()
    with pytest.raises(DeviceError, match="has gone"):
        follower.read()
    follower.close()


@pytest.mark.parametrize(
    ("servo", "change", "message"),
    [
        (5, {"misalignment": 60}, "servo 4 and its shadow 5 disagree by 60 ticks"),
        (3, {"drive_mode": 1}, "servo 2 and its shadow 3 have the same direction"),
        (8, {"secondary_id": 1}, "servo 8 also obeys what is sent to servo 1"),
        (7, {"max_position": 3000}, r"left_wrist_angle only reaches from -1\.868 to 1\.460"),
        (7, {"drive_mode": 0}, "servo 7 has another drive mode"),
        (6, {"homing_offset": 300}, "servo 6 has Homing Offset 300"),
        (1, {"hardware_error": 4}, "servo 1 reports a hardware alert: overheating"),
        (9, {"unplugged": True}, "servo 9 does not answer"),
    ],
)
def test_an_unsafe_arm_is_refused_before_anything_is_written(aloha, wire, servo, change, message):
    vars(wire.servos[servo]).update(change)
    with pytest.raises(DeviceError, match=message):
        aloha.open("follower", "left")
    assert not any(servo.writes for servo in wire.servos.values())


def test_a_gripper_that_cannot_limit_its_current_is_refused(aloha, wire):
    wire.servos[9].model = XL430
    wire.write_calibration(aloha.calibration("follower", "left"))
    with pytest.raises(DeviceError, match="no known way to limit its current"):
        aloha.open("follower", "left")


def test_a_joint_range_that_crosses_the_servos_turn_is_refused(gello):
    with pytest.raises(DeviceError, match=r"joint2 only reaches from -3\.142 to 3\.140"):
        gello.open("follower", "arm")


def test_the_arm_keeps_holding_when_its_process_is_killed(aloha, wire):
    script = """
import os, sys, pathlib
from kemo_ros.devices.drivers import open_device
from kemo_ros.robot import Robot
robot = Robot.load(path := pathlib.Path(sys.argv[1]))
follower = open_device("follower", robot.followers[0], robot, path)
follower.command(robot.home[:7])
follower.hold()
os.kill(os.getpid(), 9)
"""
    assert (
        subprocess.run([sys.executable, "-c", script, aloha.robot_file], check=False).returncode
        == -signal.SIGKILL
    )
    assert wire.holding
    assert wire.goals[-1][1] == pytest.approx(wire.home, abs=TICK)
    with aloha.open("follower", "left") as follower:
        assert follower.read().positions == pytest.approx(wire.home, abs=TICK)
