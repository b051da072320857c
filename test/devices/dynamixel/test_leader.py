import math
import time

import numpy as np
import pytest

from kemo_ros.devices.dynamixel import arm
from kemo_ros.devices.interfaces import DeviceError

TICK = math.tau / 4096


def fresh(device):
    """A reading taken after this call, even if a busy computer makes one read fail."""
    asked_ns = time.time_ns()
    while (reading := device.read()).stamp_ns < asked_ns:
        pass
    return reading.positions


def test_ticks_become_angles_by_gellos_formula(gello):
    ticks = np.array([1500, 1000, 2500, 300, 1100, 2900])
    for servo, shaft in enumerate(ticks, start=1):
        gello.leaders["arm"].servos[servo].shaft = int(shaft)
    signs, offsets = np.array([1, -1, -1, -1, 1, 1]), np.array([1, 2, 3, 0, 1, 2]) * math.pi / 2
    with gello.open("leader", "arm") as leader:
        assert fresh(leader)[:6] == pytest.approx(signs * (ticks * math.pi / 2048 - offsets))


def test_the_gripper_reads_0_closed_to_1_open_and_no_further(gello):
    wire = gello.leaders["arm"]
    with gello.open("leader", "arm") as leader:
        for opening, expected in [(0, 0), (0.25, 0.25), (1, 1), (1.1, 1), (-0.1, 0)]:
            wire.positions = [*wire.park[:6], opening]
            assert fresh(leader)[6] == pytest.approx(expected, abs=0.001)


def test_a_pose_reads_the_same_after_powering_on_in_any_other(gello):
    wire, random = gello.leaders["arm"], np.random.default_rng(0)
    lower, upper = (
        np.array([-2.617, 0, 0, -1.69, -1.57, -3.1, 0]),
        np.array([3.13, 3.65, 3.13, 1.57, 1.57, 3.1, 1]),
    )
    for power_on in [lower, upper, lower - 0.2 * (lower > -3), *random.uniform(lower, upper, (8, 7))]:
        wire.positions = power_on
        wire.power_cycle()
        with gello.open("leader", "arm") as leader:
            wire.positions = wire.home
            assert fresh(leader) == pytest.approx(wire.home, abs=TICK)


def test_a_joint_passes_through_zero_ticks_and_half_a_turn_without_a_jump(gello):
    wire = gello.leaders["arm"]
    with gello.open("leader", "arm") as leader:
        for angle in np.linspace(0, -5, 20):
            wire.positions = [0, 0, 0, -angle / 4, 0, angle, 1]
            assert fresh(leader) == pytest.approx(wire.positions)
    assert wire.servos[4].position < 0 > wire.servos[6].position


def test_a_dip_in_power_does_not_move_a_joint_by_a_turn(gello):
    wire = gello.leaders["arm"]
    with gello.open("leader", "arm") as leader:
        wire.positions = [0, 0, 0, 1, 0, 0, 1]
        before, ticks = fresh(leader), wire.servos[4].position
        wire.power_cycle()
        assert wire.servos[4].position == ticks + 4096
        assert fresh(leader) == pytest.approx(before)
        assert leader.counters["restarted"] == 1


def test_lost_packets_are_retried_then_held_briefly_then_stop_the_arm(gello, monkeypatch):
    wire = gello.leaders["arm"]
    monkeypatch.setattr(arm, "HOLD_S", 60)
    with gello.open("leader", "arm") as leader:
        wire.faults.append("lost")
        wire.positions = wire.home
        assert fresh(leader) == pytest.approx(wire.home, abs=TICK)
        assert leader.counters["lost"] >= 1

        last = leader.read()
        wire.positions = wire.park
        wire.faults.extend(["lost", "corrupt", "cut"])
        held = leader.read()
        assert (held.stamp_ns, list(held.positions)) == (last.stamp_ns, list(last.positions))
        assert leader.counters["held"] >= 1
        assert fresh(leader) == pytest.approx(wire.park, abs=TICK)

        monkeypatch.undo()
        wire.servos[5].unplugged = True
        with pytest.raises(DeviceError, match="leader arm: servo 5 does not answer; check"):
            fresh(leader)


def test_no_wrong_value_gets_through_a_bad_cable(gello, monkeypatch):
    wire, random = gello.leaders["arm"], np.random.default_rng(1)
    monkeypatch.setattr(arm, "HOLD_S", 60)
    with gello.open("leader", "arm") as leader:
        for fault in random.choice(["lost", "corrupt", "cut", "noise", None, None], 20):
            wire.faults.extend([fault] if fault else ["late", None, None, None])
        while wire.faults:
            wire.positions = random.uniform(0, 1, 7)
            assert fresh(leader) == pytest.approx(wire.positions)
        assert {"lost", "corrupt"} <= set(leader.counters)


def test_an_aloha_leader_gives_seven_joints_from_nine_servos_and_writes_nothing(aloha):
    wire = aloha.leaders["right"]
    with aloha.open("leader", "right") as leader:
        wire.positions = wire.home
        assert fresh(leader) == pytest.approx([0, -0.96, 1.16, 0, -0.3, 0, 1], abs=TICK)
    assert not any(servo.writes for servo in wire.servos.values())


def test_a_motor_alert_is_reported_once_and_an_encoder_alert_stops_it(gello, caplog, monkeypatch):
    wire = gello.leaders["arm"]
    monkeypatch.setattr(arm, "_ALERT_PERIOD_S", 0)
    with gello.open("leader", "arm") as leader:
        wire.servos[2].hardware_error = 1
        for _ in range(3):
            assert fresh(leader) == pytest.approx(wire.park)
        assert caplog.text.count("servo 2 reports a hardware alert: input voltage") == 1
        assert leader.counters["servo 2 input voltage"] == 1
        wire.servos[2].hardware_error |= 8
        with pytest.raises(DeviceError, match="input voltage and encoder"):
            fresh(leader)


def test_an_arm_under_torque_is_refused_and_not_dropped(gello):
    wire = gello.leaders["arm"]
    wire.servos[3].torque = 1
    with pytest.raises(DeviceError, match="servo 3 has its torque on"):
        gello.open("leader", "arm")
    assert wire.servos[3].torque
    wire.power_cycle()
    gello.open("leader", "arm").close()  # the refusal released the port
