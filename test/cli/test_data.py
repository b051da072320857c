import json

import pytest
from fakes.recordings import Data, write_aloha

from kemo_ros.cli.main import main


def test_a_conversion_and_a_check_count_episodes_and_frames(tmp_path, capsys):
    source, out = write_aloha(tmp_path / "in/episode_0.hdf5"), str(tmp_path / "out")
    assert main(["data", "convert", str(source), out]) == 0
    assert capsys.readouterr().out.endswith(f"1 episodes, 12 frames; written to {out} as LeRobot v3.0\n")
    assert main(["data", "--json", "check", out]) == 0
    assert json.loads(capsys.readouterr().out) == {"episodes": 1, "frames": 12, "problems": []}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("check in", "is not a LeRobot dataset"),
        ("check nowhere", "nowhere: does not exist"),
        ("check old", "is LeRobot v1"),
        ("convert old out", "is LeRobot v1"),
        ("convert nowhere out", "nowhere: does not exist"),
        ("convert old/meta_data out", "holds no LeRobot dataset, ROS 2 bag"),
        ("convert in out --exclude 1", "has no episode 1"),
        ("convert in out --exclude 0", "every episode is left out"),
        ("convert in out --exclude 3-1", "is not an episode"),
        ("convert in old out --exclude 0", "needs its source"),
        ("convert in out --fps nan", "is not a rate"),
        ("convert in out --camera top", "is not NAME=TOPIC"),
        ("convert in out --joints /j", "no source is a bag"),
        ("convert in", "required: DST"),
    ],
)
def test_a_mistake_gets_one_message(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    write_aloha(tmp_path / "in/episode_0.hdf5")
    (tmp_path / "old/meta_data").mkdir(parents=True)
    (tmp_path / "old/meta_data/info.json").write_text('{"fps": 50}')
    assert cause in Data(capsys).refusal(*arguments.split())
    assert not (tmp_path / "out").exists()
