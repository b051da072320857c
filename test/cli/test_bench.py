import json

import pytest

from kemo_ros.cli.main import main
from kemo_ros.doctor.budget import shortfalls
from kemo_ros.doctor.stages import Bench, Timing
from kemo_ros.robot import SIM_ROBOT, Robot
from kemo_ros.runtime.bundle import Bundle, shipped_model

YAM = str(SIM_ROBOT.with_name("yam.yaml"))


def bench(capsys, *arguments):
    exit_code = main(["bench", *arguments, "--seconds", "0.05", "--json"])
    result = json.loads(capsys.readouterr().out)
    assert exit_code == (not result["keeps_rate"]) == bool(result["problems"])
    return result


def test_every_stage_is_timed_with_the_shipped_model(capsys):
    result = bench(capsys)
    assert tuple(stage["name"] for stage in result["stages"]) == Bench.STAGES
    assert all(0 <= stage["p50_ms"] <= stage["p99_ms"] and stage["runs"] >= 3 for stage in result["stages"])
    assert result["engine"]


def test_a_real_rig_is_timed_with_no_device_and_never_with_the_shipped_model(capsys):
    names = [stage["name"] for stage in bench(capsys, "--robot", YAM)["stages"]]
    assert names == ["resize", "recording", "control", "wake"]
    assert main(["bench", "policy", "--robot", YAM]) == 2
    assert "name the model" in capsys.readouterr().err


def test_a_misspelt_stage_is_named(capsys):
    assert main(["bench", "polcy"]) == 2
    assert "policy" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("stage", "p99_ms", "cores", "expected"),
    [
        ("policy", 300, 0.5, []),
        ("policy", 700, 0.5, ["the arms would stop for each"]),
        ("wake", 3, 0, []),
        ("wake", 5, 0, ["cannot keep 240 Hz"]),
        ("recording", 50, 1.5, ["recording needs 2.2 cores"]),
    ],
)
def test_the_verdict_names_what_falls_short(stage, p99_ms, cores, expected):
    timings = {stage: Timing(p99_ms / 2, p99_ms, 100, cores)}
    found = list(shortfalls(timings, Robot.load(), Bundle.load(shipped_model()).manifest, cores=2))
    assert len(found) == len(expected)
    assert all(words in problem for words, problem in zip(expected, found, strict=True))
