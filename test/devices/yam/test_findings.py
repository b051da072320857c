import importlib.util

import pytest

from kemo_ros.devices.drivers import calibration_path
from kemo_ros.devices.interfaces import DeviceError


def faults(rig, role):
    return [f"{line.detail}; {line.next_step}" for line in rig.call("examine", role) if line.next_step]


@pytest.mark.parametrize(("role", "ids"), [("follower", "1 2 3 4 5 6 7"), ("leader", "1 2 3 4 5 6")])
def test_a_healthy_bus_is_listed_without_enabling_a_motor(rig, role, ids):
    lines = rig.call("examine", role)
    assert not any(line.next_step for line in lines)
    assert lines[0].detail.endswith("is up at 1000000 bit/s")
    assert lines[2].detail == f"motors expected: {ids}; answering: {ids}"
    assert getattr(rig, f"{role}s")["left"].enables == 0


@pytest.mark.parametrize(
    ("role", "changes", "expected"),
    [
        ("follower", {"up": 0}, "up type can bitrate 1000000"),
        ("follower", {"bitrate": 500_000}, "runs at 500000 bit/s"),
        ("follower", {"answering": 0}, "answering: none; switch on"),
        (
            "follower",
            {"answering": [1, 1, 1, 1, 1, 1, 0]},
            "answering: 1 2 3 4 5 6; check the cable into motor 7",
        ),
        ("follower", {"answering": [1, 1, 1, 1, 1, 1, 0], "handle": 1}, "this is a leader"),
        ("follower", {"traffic": 1}, "another program"),
        ("leader", {"answering": 1, "handle": 0}, "this is a follower"),
        ("leader", {"handle": 0}, "teaching handle does not answer; check the cable"),
    ],
)
def test_each_bring_up_failure_has_its_cause_and_a_next_step(rig, role, changes, expected):
    for field, value in changes.items():
        getattr(rig, f"{role}s")["left"][field] = value
    assert expected in faults(rig, role)[0]


def test_a_missing_interface_and_a_damaged_calibration_are_both_named(rig):
    rig.settings["followers"][0]["channel"] = rig.wiring("follower").channel[:-1]
    rig.save()
    calibration_path(rig.robot_file, "follower", "left").write_text("format_version: 1\n")
    interface, calibration = faults(rig, "follower")
    assert "there is no CAN interface" in interface
    assert calibration.endswith("run `kemo calibrate`")


def test_a_wrong_interpreter_is_named(rig, tmp_path):
    rig.settings["leaders"][0]["python"] = str(tmp_path / "python")
    rig.save()
    assert "No such file or directory; correct `python`" in faults(rig, "leader")[0]


@pytest.mark.skipif(importlib.util.find_spec("i2rt") is not None, reason="i2rt is installed here")
def test_a_missing_i2rt_is_an_error_and_never_a_fake(rig):
    del rig.settings["leaders"][0]["python"]
    rig.save()
    with pytest.raises(DeviceError, match=r"cannot load i2rt .*; install i2rt"):
        rig.open("leader")
