import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fakes.rig_model import RigModel
from fakes.yam import STROKE_RAD, opening, powered, wait_until

from kemo_ros.devices.drivers import calibration_path
from kemo_ros.devices.interfaces import DeviceError
from kemo_ros.devices.yam import parking, wire

RAISED = [0.1, 0.3, 0.4, -0.1, 0.1, -0.2]
CLIENT = """
import pathlib, sys, time
from kemo_ros.devices.drivers import open_device
from kemo_ros.robot import Robot
path = pathlib.Path(sys.argv[1])
robot = Robot.load(path)
arm = open_device("follower", robot.followers[0], robot, path)
arm.command(arm.read().positions + 0.05)
print(flush=True)
time.sleep(60)
"""


@pytest.fixture
def left(rig):
    rig.followers["left"].position[:6] = RAISED
    return rig.followers["left"]


def assert_holds(arm, pose):
    start_s = time.monotonic()
    wait_until(lambda: arm.frame_s > start_s + 0.45)
    assert arm.position[:6] == pytest.approx(pose, abs=1e-6)
    assert arm.kp.all()


def read_until_it_fails(follower):
    with pytest.raises(DeviceError) as failure:
        wait_until(lambda: follower.read() is None)
    return str(failure.value)


def test_it_holds_where_it_was_found_then_follows_and_holds_when_commands_stop(rig, left):
    follower, before_ns = rig.open("follower"), time.time_ns()
    wait_until(lambda: follower.read().stamp_ns > before_ns)
    assert follower.read().positions == pytest.approx([*RAISED, 0.5])
    assert left.travelled.max() < 1e-9
    target = np.array([*RAISED, 0.9]) + 0.05
    follower.command(target)
    wait_until(lambda: np.allclose(follower.read().positions, target))
    assert opening(left) == pytest.approx(0.95, abs=1e-3)
    assert_holds(left, target[:6])


def test_a_bad_or_distant_first_command_is_refused_and_a_later_leap_is_spread_out(rig, left):
    follower, here = rig.open("follower"), np.array([*RAISED, 0.5])
    leap = here + np.eye(7)[0] * 1.5
    for command, message in ((leap, "left_joint1 jump 1.50"), (here[:6], "seven"), (here * np.nan, "finite")):
        with pytest.raises(DeviceError, match=message):
            follower.command(command)
    assert left.travelled.max() < 1e-9
    follower.command(here)
    start_s = time.monotonic()
    follower.command(leap)
    wait_until(lambda: left.position[0] > 1.59)
    assert time.monotonic() - start_s > 0.35


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_the_driver_outlives_its_client_and_takes_a_new_one(rig, left, number):
    command = [sys.executable, "-c", CLIENT, rig.robot_file]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as client:
        try:
            client.stdout.readline()
            wait_until(lambda: abs(left.position[0] - 0.15) < 1e-7)
            with pytest.raises(DeviceError, match="another program is commanding it"):
                rig.open("follower")
            os.killpg(client.pid, number)  # as a terminal sends Ctrl-C
            client.wait(20)
        finally:
            client.kill()
    assert_holds(left, np.add(RAISED, 0.05))
    assert rig.open("follower").read().positions[:6] == pytest.approx(np.add(RAISED, 0.05))
    assert left.enables == 1


def test_closing_parks_both_arms_slowly_and_then_releases(rig, left):
    rig.followers["right"].position[:6] = RAISED
    followers = [rig.open("follower", name) for name in rig.followers]
    followers[0].command(np.array([*RAISED, 0.0]))
    wait_until(lambda: opening(left) < 0.001)
    start_s = time.monotonic()
    with ThreadPoolExecutor() as pool:
        closing = [pool.submit(follower.close) for follower in followers]
        wait_until(lambda: left.position[2] < 0.2)
        assert opening(left) < 0.001 or left.position[2] < 0.05  # it keeps its grip on the way
        for future in closing:
            future.result()
    assert time.monotonic() - start_s > 2 * 0.4 / 0.5
    for name, arm in rig.followers.items():
        assert arm.position[:6] == pytest.approx(0, abs=0.01)
        assert rig.driver_state("follower", name) is None
    wait_until(lambda: not powered(left))
    assert rig.open("follower").read().positions[6] == pytest.approx(0.15, abs=0.01)


def test_an_exception_leaves_it_holding_and_kill_parks_it(rig, left):
    with pytest.raises(ZeroDivisionError), rig.open("follower"):
        raise ZeroDivisionError
    pid = rig.driver_state("follower")["pid"]
    os.kill(pid, signal.SIGINT)
    os.kill(pid, signal.SIGHUP)
    assert_holds(left, RAISED)
    assert f"`kill {pid}` parks" in rig.call("examine", "follower")[0].detail
    os.kill(pid, signal.SIGTERM)
    wait_until(lambda: rig.driver_state("follower") is None)
    assert left.position[:6] == pytest.approx(0, abs=0.01)


def test_an_arm_held_back_while_parking_stops_pushing_and_stays_powered(rig, left):
    follower, left.stuck[2] = rig.open("follower"), 1
    with pytest.raises(DeviceError, match=r"joint 3 was held back .* still powered"):
        follower.close()
    wait_until(lambda: abs(left.target[2] - RAISED[2]) < 1e-6)
    assert rig.driver_state("follower")["age_s"] < 0.4


def test_the_way_to_park_stays_out_of_obstacles_or_is_not_taken(rig):
    low = [0.0, 2.55, 2.1, -0.45, 0.0, 0.0, 1.0]
    model, pose, wiring = RigModel(rig.robot), np.zeros(14), rig.wiring("follower")
    route = parking.plan("left", wiring, rig.robot, low)
    for pose[:6] in route:
        assert min(model.gaps_m(pose).values()) > 0
    assert route[-1] == pytest.approx([0] * 6, abs=1e-3)
    rig.settings["workspace"]["boxes"] = [
        {"name": "cup", "lower_m": [-0.3, 0, 0], "upper_m": [-0.2, 1, 0.15]}
    ]
    rig.save()
    assert parking.plan("left", rig.wiring("follower"), rig.robot, low) is None


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [("overheated", "motor id: 3, error: motor over temperature"), ("answering", "communicate")],
)
def test_a_motor_fault_or_lost_communication_is_surfaced_the_other_arm_holds_and_it_recovers(
    rig, left, trouble, cause
):
    rig.followers["right"].position[:6] = RAISED
    follower, other = rig.open("follower"), rig.open("follower", "right")
    left[trouble] = 3 if trouble == "overheated" else 0
    assert cause in read_until_it_fails(follower)
    follower.hold()
    follower.close()
    assert_holds(rig.followers["right"], RAISED)
    assert other.read().positions[:6] == pytest.approx(RAISED)
    left.answering = 1
    assert rig.open("follower").read().positions[:6] == pytest.approx(RAISED)


def test_the_can_loop_runs_while_the_client_hogs_its_interpreter(rig, left):
    follower, frame_s = rig.open("follower"), left.frame_s
    interval_s = sys.getswitchinterval()
    sys.setswitchinterval(60)
    try:
        deadline_s = time.monotonic() + 10
        while left.frame_s < frame_s + 0.6:
            assert time.monotonic() < deadline_s
    finally:
        sys.setswitchinterval(interval_s)
    assert follower.read().positions[:6] == pytest.approx(RAISED)


@pytest.mark.parametrize(
    ("number", "message"),
    [(None, "no measurement"), (signal.SIGSTOP, "no measurement"), (signal.SIGKILL, "ended")],
)
def test_a_stalled_or_dead_driver_is_a_fault(rig, left, number, message):
    follower, pid = rig.open("follower"), rig.driver_state("follower")["pid"]
    left.stalled = number is None
    os.kill(pid, number or 0)
    try:
        assert message in read_until_it_fails(follower)
    finally:
        if number == signal.SIGSTOP:
            os.kill(pid, signal.SIGCONT)


def test_only_the_commander_moves_it_and_no_message_ends_the_driver(rig, left):
    follower = rig.open("follower")
    for packet in (
        b'{"op": "command", "position": [1, 1, 1, 1, 1, 1, 1]}',
        b'{"op": "park"}',
        b"[1]",
        b"\xff",
    ):
        with wire.new_socket() as stranger:
            stranger.connect(wire.address(rig.wiring("follower").channel))
            stranger.send(packet)
    assert_holds(left, RAISED)
    follower.detach()
    rig.settings["followers"][0]["gripper_force_n"] = 10
    rig.save()
    with pytest.raises(DeviceError, match=r"other settings; end it with `kill \d+`"):
        rig.open("follower")


def test_gripper_limits_persist_so_starting_never_moves_it_and_gains_come_from_the_robot_file(rig):
    arm, prompts = rig.followers["left"], []
    calibration_path(rig.robot_file, "follower", "left").unlink()
    with pytest.raises(DeviceError, match="not calibrated; run `kemo calibrate`"):
        rig.open("follower")
    assert arm.enables == 0
    rig.call("calibrate", "follower", prompts.append)
    assert "empty the gripper" in prompts[0]
    assert arm.travelled[6] > STROKE_RAD
    assert not arm.travelled[:6].any()
    arm.travelled = 0
    rig.settings["followers"][0] |= {"gripper_force_n": 20, "gripper_kp": 8, "kd": [4, 4, 4, 1, 1, 1]}
    rig.save()
    assert rig.open("follower").read().positions[6] == pytest.approx(opening(arm))
    wait_until(lambda: arm.kp[6] == 8 and arm.kd[0] == 4)
    assert (arm.kp.tolist(), arm.kd.tolist()) == ([80, 80, 80, 10, 10, 10, 8], [4, 4, 4, 1, 1, 1, 0.5])
    assert arm.force_n == 20
    assert arm.travelled.max() < 1e-9


@pytest.mark.parametrize(("share", "turns"), [(0.2, 0), (0.2, 1), (0.85, 0), (0.85, 1)])
def test_a_gripper_reads_the_same_whatever_turn_its_motor_woke_in(rig, left, share, turns):
    left.position[6], left.turns = (1 - share) * STROKE_RAD, turns
    assert rig.open("follower").read().positions[6] == pytest.approx(share)
    wait_until(left.kp.all)
    assert left.travelled.max() < 1e-9


def test_an_implausible_calibration_is_not_saved(rig):
    path = calibration_path(rig.robot_file, "follower", "left")
    before, rig.followers["left"].stroke = path.read_text(), 3.4
    with pytest.raises(DeviceError, match=r"stroke of 3\.40 rad, where a linear_4310 has about 6\.57"):
        rig.call("calibrate", "follower", print)
    assert path.read_text() == before


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("position", [*RAISED, 0.1], "slide the fingers about half open"),
        ("position", [0, -0.2, 0, 0, 0, 0, 3], "joint 2 is at -0.20 rad"),
        ("traffic", 1, "another program is driving"),
        ("answering", [1, 1, 1, 1, 1, 1, 0], "motor 7 .*; run `kemo doctor`"),
        ("up", 0, "Network is down.*; run `kemo doctor`"),
    ],
)
def test_a_failed_start_names_its_cause_and_leaves_nothing_running(rig, left, field, value, message):
    left[field] = value
    with pytest.raises(DeviceError, match=f"follower left: .*{message}"):
        rig.open("follower")
    assert rig.driver_state("follower") is None
    assert not left.travelled.any()
