from pathlib import Path

import pytest

from kemo_ros.devices.dynamixel import port


def report(findings):
    return "\n".join(f"{finding.detail} -> {finding.next_step}" for finding in findings)


def faults(findings):
    # A busy computer can spoil the measured rate.
    return [finding for finding in findings if finding.next_step and "reads a second" not in finding.detail]


@pytest.mark.parametrize("role", ["leader", "follower"])
def test_a_sound_arm_has_no_faults_and_nothing_is_written(aloha, role):
    findings = aloha.examine(role, "left")
    assert not faults(findings)
    assert "expected ids 1 2 3 4 5 6 7 8 9, answering 1 2 3 4 5 6 7 8 9" in report(findings)
    assert "reads a second" in report(findings)
    assert not any(servo.writes for servo in getattr(aloha, f"{role}s")["left"].servos.values())


def test_bring_up_with_a_new_gripper_lists_expected_and_answering_ids_and_the_next_step(aloha):
    gripper = aloha.followers["left"].servos[9]
    gripper.id, gripper.baud_rate = 1, 57600  # as it leaves the factory
    (fault,) = faults(aloha.examine("follower", "left"))
    assert fault.device == "follower left"
    assert fault.detail.endswith("expected ids 1 2 3 4 5 6 7 8 9, answering 1 2 3 4 5 6 7 8; 1 at 57600 baud")
    assert fault.next_step == "in Dynamixel Wizard, give servo 1 its id and 1000000 baud"


@pytest.mark.parametrize(
    ("servos", "change", "next_step"),
    [
        (range(1, 8), {"baud_rate": 57600}, "set baud_rate: 57600"),
        (range(1, 8), {"unplugged": True}, "switch on the arm's power"),
        (range(5, 8), {"unplugged": True}, "check the cable into servo 5"),
        ([7], {"id": 107}, "renumber 107"),
        ([2], {"hardware_error": 1}, "check the power supply"),
        ([2], {"torque": 1}, "check that this is a leader"),
    ],
)
def test_each_fault_has_its_own_next_step(gello, servos, change, next_step):
    for servo in servos:
        vars(gello.leaders["arm"].servos[servo]).update(change)
    (fault,) = faults(gello.examine("leader", "arm"))
    assert next_step in fault.next_step


def test_a_missing_calibration_and_a_missing_port_are_both_reported(gello, tmp_path):
    gello.calibration("leader", "arm").unlink()
    gello.edit("leaders", "arm", port=str(tmp_path / "absent"))
    first, second = gello.examine("leader", "arm")
    assert first.next_step == "run `kemo calibrate`"
    assert "does not exist" in second.detail


def test_what_would_stop_a_follower_opening_is_reported(aloha):
    aloha.followers["left"].servos[3].misalignment = 99
    (fault,) = faults(aloha.examine("follower", "left"))
    assert "disagree by 99 ticks" in fault.detail


def test_a_slow_latency_timer_comes_with_its_udev_rule(gello, tmp_path, monkeypatch):
    timer = tmp_path / Path(gello.leaders["arm"].port).name / "latency_timer"
    timer.parent.mkdir()
    timer.write_text("16\n")
    monkeypatch.setattr(port, "USB_SERIAL", tmp_path)
    (fault,) = faults(gello.examine("leader", "arm"))
    assert fault.detail == "USB latency timer 16 ms"
    assert 'ATTR{latency_timer}="1"' in fault.next_step


def test_a_bus_too_slow_for_the_steps_is_a_fault(gello):
    for servo in gello.leaders["arm"].servos.values():
        servo.baud_rate = 9600
    gello.edit("leaders", "arm", baud_rate=9600)
    assert "steps need 30 -> set every servo to 1000000 baud" in report(gello.examine("leader", "arm"))


def test_a_bad_cable_is_a_fault(gello):
    gello.leaders["arm"].faults.extend([None] * 10 + ["corrupt", None, None] * 100)
    assert "reseat or replace the servo cables" in report(gello.examine("leader", "arm"))
