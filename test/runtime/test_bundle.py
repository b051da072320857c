import json
import shutil

import onnx
import pytest
from fakes.tiny_training import refusal, tiny_training

from kemo_ros.errors import FileError
from kemo_ros.policy.compact.family import FAMILY
from kemo_ros.robot import Robot
from kemo_ros.runtime.bundle import MANIFEST, POLICY_GRAPH, WEIGHTS, Bundle, sha256


@pytest.fixture
def model(tmp_path_factory, tmp_path):
    source = tiny_training(tmp_path_factory).model
    return shutil.copytree(source, tmp_path / "model", ignore=shutil.ignore_patterns("training"))


def test_a_folder_that_is_no_model_is_refused(tmp_path, capsys):
    assert refusal(capsys, "eval", "--model", tmp_path / "x") == f"kemo: {tmp_path / 'x'}: does not exist"
    assert f"{tmp_path}: is not a model" in refusal(capsys, "eval", "--model", tmp_path)


@pytest.mark.parametrize("name", FAMILY.files)
def test_a_damaged_or_missing_file_is_named(model, capsys, name):
    content = bytearray((model / name).read_bytes())
    content[-1] ^= 1
    (model / name).write_bytes(content)
    assert f"{model / name}: is damaged" in refusal(capsys, "eval", "--model", model)
    (model / name).unlink()
    assert f"{model / name}: is missing" in refusal(capsys, "eval", "--model", model)


def test_a_cut_manifest_is_named(model, capsys):
    (model / MANIFEST).write_bytes((model / MANIFEST).read_bytes()[:500])
    assert f"{model / MANIFEST}: line " in refusal(capsys, "eval", "--model", model)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2, "new_key": 0}, "upgrade kemo_ros"),
        ({"rate": 30}, "unknown key 'rate'; did you mean 'rate_hz'?"),
        ({"joints": ["a"], "units": None}, "has 14 values for 1 joints"),
        ({"memory": {"name": "perfect"}}, "unknown memory 'perfect'"),
        ({"robot": "aloha"}, "trained on the robot 'aloha'"),
        ({"joints": list("abcdefghijklmn")}, "only the model has joint 'a'"),
        ({"cameras": ["front"]}, "needs a camera named 'front'"),
        ({"units": ["deg"] * 14}, "its joints are in deg"),
        ({"rate_hz": 50}, "it runs at 50 Hz, the robot at 30 Hz"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(model, capsys, change, cause):
    (model / MANIFEST).write_text(json.dumps(json.loads((model / MANIFEST).read_text()) | change))
    line = refusal(capsys, "eval", "--model", model)
    assert line.startswith(f"kemo: {model / MANIFEST}: ")
    assert cause in line


def test_joints_and_cameras_match_by_name_not_order(model):
    robot, bundle = Robot.load(), Bundle.load(model)
    bundle.check_fits(robot.model_copy(update={"joints": robot.joints[::-1], "cameras": robot.cameras[::-1]}))
    with pytest.raises(FileError, match="only the model has joint 'left_joint1'"):
        bundle.check_fits(robot.model_copy(update={"joints": robot.joints[1:]}))


def test_no_path_in_a_bundle_leads_outside_it(model, tmp_path, capsys):
    manifest = json.loads((model / MANIFEST).read_text())
    shutil.copy(model / WEIGHTS, tmp_path)
    graph = onnx.load(model / POLICY_GRAPH, load_external_data=False)
    for entry in (entry for tensor in graph.graph.initializer for entry in tensor.external_data):
        entry.value = f"../{WEIGHTS}" if entry.key == "location" else entry.value
    (model / POLICY_GRAPH).write_bytes(graph.SerializeToString())
    manifest["sha256"][POLICY_GRAPH] = sha256(model / POLICY_GRAPH)
    (model / MANIFEST).write_text(json.dumps(manifest))
    assert POLICY_GRAPH in refusal(capsys, "eval", "--model", model, "--episodes", 1)

    (model / WEIGHTS).unlink()
    (model / WEIGHTS).symlink_to(tmp_path / WEIGHTS)
    assert f"{model / WEIGHTS}: is a link to" in refusal(capsys, "eval", "--model", model)
