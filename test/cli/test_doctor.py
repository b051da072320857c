import json
import os
import shutil
import sys
from types import SimpleNamespace

import pytest
from fakes import camera_fixtures
from fakes.camera_rig import footage, plain
from fakes.dynamixel import ALOHA, emulated_rig

from kemo_ros.cli.main import main
from kemo_ros.devices import camera_health
from kemo_ros.doctor import cameras, computer, engines

rig = camera_fixtures.rig

JOINT = {"lower": -1, "upper": 1, "max_velocity": 1, "max_acceleration": 1, "home": 0}


@pytest.fixture(autouse=True)
def _quick_and_roomy(monkeypatch):
    monkeypatch.setattr(camera_health, "WINDOW_S", 0.4)
    monkeypatch.setattr(cameras, "SETTLE_S", 0.6)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=2**32))
    monkeypatch.setattr(engines, "NVIDIA_DEVICE", engines.NVIDIA_DEVICE / "absent")


@pytest.fixture
def doctor(tmp_path, capsys):
    """Runs the command on a robot with these cameras; gives each device's lines, and its faults."""

    def run(camera_entries, *flags, **keys):
        robot = {
            "format_version": 1,
            "name": "rig",
            "driver": "hardware",
            "step_rate_hz": 5,
            "joints": [JOINT | {"name": "joint1"}],
            "followers": [
                {"name": "arm", "driver": "ros2_control", "joints": ["joint1"], "controller": "/arm"}
            ],
            "cameras": camera_entries,
        }
        (tmp_path / "rig.yaml").write_text(json.dumps(robot | keys))
        code = main(["doctor", "--robot", str(tmp_path / "rig.yaml"), "--json", *map(str, flags)])
        lines, faults = {}, {}
        for finding in json.loads(capsys.readouterr().out)["findings"]:
            text = "; ".join(filter(None, (finding["detail"], finding["next_step"])))
            for group in (lines, faults)[: 1 + bool(finding["next_step"])]:
                group[finding["device"]] = f"{group.get(finding['device'], '')}{text}\n"
        assert code == bool(faults)
        return lines, faults

    return run


TOPIC = {"name": "side", "driver": "topic", "topic": "/side/image_raw", "width_px": 640, "height_px": 480}


def test_with_no_robot_it_examines_the_simulator_and_says_so(capsys):
    assert main(["doctor"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    for phrase in ("the simulator", "engine onnxruntime-cpu starts", "messages import", "No faults."):
        assert phrase in text


def test_a_sound_rig_lists_rates_usb_speeds_and_what_was_not_checked(rig, doctor):
    entries = [rig.add("top", "realsense", plain(), rate_hz=5), rig.add("wrist", "uvc", plain(), rate_hz=5)]
    lines, faults = doctor([*entries, TOPIC])
    assert not faults
    assert lines["camera top"] == "RealSense D435 041222076500 on USB 3.2\n128x96 at 5.0 Hz\n"
    assert lines["camera wrist"] == "Webcam on USB bus 1 at 480 Mbit/s\n128x96 at 5.0 Hz\n"
    assert "only its entry is checked" in lines["camera side"]
    assert "only its entry is checked" in lines["follower arm"]


def test_every_camera_is_measured_and_a_full_bus_is_told_from_a_slow_camera(rig, doctor):
    _, faults = doctor(
        [
            rig.add("top", "uvc", plain(), rate_hz=10),
            rig.add("crowded", "uvc", plain(), rate_hz=10, stride=2, stride_above=1),
            rig.add("dim", "uvc", plain(), rate_hz=10, stride=2),
            rig.add("last", "uvc", plain(), rate_hz=10, bus_slots=3),
        ]
    )
    assert faults.keys() == {"camera crowded", "camera dim", "camera last"}
    assert faults["camera dim"].startswith("slow: 5.0 Hz of 10")
    assert "more light" in faults["camera dim"]
    for name in ("camera crowded", "camera last"):
        assert "alone, 128x96 at 10.0 Hz; move it to another USB controller" in faults[name]


def test_a_silent_camera_and_one_slower_than_the_steps_are_faults(rig, doctor, monkeypatch):
    monkeypatch.setattr(cameras, "PATIENCE_S", 0.6)
    entry = rig.add("top", "realsense", plain())
    rig.change("top", fault="silent")
    _, faults = doctor([entry, TOPIC | {"rate_hz": 15}], step_rate_hz=30)
    assert faults["camera top"].startswith("stale: no frame")
    assert "would repeat pictures" in faults["camera side"]


def test_a_missing_sdk_or_a_crashing_driver_hides_no_other_device(rig, doctor, monkeypatch, tmp_path):
    def crash(*_):
        print("vendor noise")
        raise IndexError("boom")

    monkeypatch.setitem(sys.modules, "kemo_ros.devices.realsense.camera", None)
    monkeypatch.setitem(sys.modules, "kemo_ros.devices.dynamixel.leader", SimpleNamespace(examine=crash))
    leader = {
        "name": "a",
        "driver": "dynamixel",
        "port": str(tmp_path / "tty"),
        "joints": ["joint1"],
        "ids": [1],
    }
    entries = [
        rig.add(name, name.partition("_")[0], plain(), rate_hz=5) for name in ("realsense", "uvc_gone", "uvc")
    ]
    rig.unplug("uvc_gone")
    lines, faults = doctor(entries, leaders=[leader])
    assert faults.keys() == {"leader a", "camera realsense", "camera uvc_gone"}
    assert "IndexError: boom" in faults["leader a"]
    assert "pip install '.[hardware]'" in faults["camera realsense"]
    assert "is not attached" in faults["camera uvc_gone"]
    assert "at 5.0 Hz" in lines["camera uvc"]


def test_one_command_lists_each_bus_its_ids_and_the_next_step_and_moves_nothing(tmp_path, capsys):
    with emulated_rig(ALOHA, tmp_path, cameras=[TOPIC | {"rate_hz": 60}]) as arms:
        del arms.leaders["left"].servos[6]
        assert main(["doctor", "--robot", str(arms.robot_file)]) == 1
        assert not any(arm.goals for arm in (*arms.leaders.values(), *arms.followers.values()))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    (at,) = (n for n, line in enumerate(lines) if line.startswith("FAULT leader left"))
    assert "1 2 3 4 5 6 7 8 9" in lines[at]
    assert "1 2 3 4 5 7 8 9" in lines[at]
    assert lines[at + 1].startswith("next: ")
    for arm in ("leader right", "follower left", "follower right"):
        assert any(line.startswith(arm) and "1 2 3 4 5 6 7 8 9" in line for line in lines)


def test_the_computers_faults_have_next_steps(doctor, monkeypatch, tmp_path):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=64 * 2**20))
    monkeypatch.setattr(os, "sched_setscheduler", refuse)
    monkeypatch.setitem(sys.modules, "rclpy", None)
    lines, faults = doctor([TOPIC])
    assert faults.keys() == {"/dev/shm", "ROS"}
    assert "64 MB free; 12 processes need 384 MB" in faults["/dev/shm"]
    assert "rtprio" in lines["real-time priority"]


def test_trying_real_time_priority_leaves_ours_alone():
    before = os.sched_getscheduler(0)
    assert len(list(computer.examine_priority())) == 1
    assert os.sched_getscheduler(0) == before


def test_views_and_identities_are_compared_with_a_dataset(rig, doctor, shared_data, tmp_path):
    root = shutil.copytree(shared_data / "cr5-banana", tmp_path / "demos", copy_function=shutil.copyfile)
    frames = footage(min(root.rglob("*.mp4")), count=2)
    entry = rig.add("top", "realsense", frames, rate_hz=5)
    lines, faults = doctor([entry], "--dataset", root)
    assert not faults
    assert lines["view top"].startswith("in place")

    info = json.loads((root / "meta/info.json").read_text())
    info["features"]["observation.images.top"]["identity"] = "realsense:111"
    (root / "meta/info.json").write_text(json.dumps(info))
    rig.show("top", [frame // 2 for frame in frames])
    _, faults = doctor([entry], "--dataset", root)
    assert "recorded with realsense:111, but the robot has realsense:041222076500" in faults["view top"]
    assert "darker" in faults["view top"]


def test_a_datasets_cameras_must_be_the_robots(doctor, shared_data):
    dataset = shared_data / "cr5-banana"
    assert "but the robot has side" in doctor([TOPIC], "--dataset", dataset)[1]["view top"]
    renamed = TOPIC | {"name": "top", "width_px": 848}
    assert "has 640x480, not 848x480" in doctor([renamed], "--dataset", dataset)[1]["view top"]


@pytest.mark.parametrize("flag", ["--robot", "--dataset"])
def test_a_missing_file_is_a_mistake_and_not_the_simulator(tmp_path, capsys, flag):
    assert main(["doctor", flag, str(tmp_path / "absent")]) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)
