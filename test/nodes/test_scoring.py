"""An operator scores rollouts on stand-in YAM arms."""

from fakes.camera_rig import CameraRig, plain
from fakes.graph import Graph
from fakes.models import model_for
from fakes.yam import YamRig

from kemo_ros.control.episode import Phase
from kemo_ros.robot import Robot


def test_scores_given_by_key_add_up_to_a_report(tmp_path):
    model, report, cameras = tmp_path / "mine", tmp_path / "report", CameraRig(tmp_path / "cameras")
    model_for("yam", model)
    entries = [cameras.add(name, "uvc", plain()) for name in Robot.load().camera_names]
    environment = cameras.environment() | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    with YamRig(tmp_path, cameras=entries, control_rate_hz=60) as rig:
        flags = ("--robot", rig.robot_file, "--model", model, "--stages", "pick, place", "--report", report)
        with Graph("rollout", *flags, environment=environment, terminal=True) as graph:
            # z parts two presses, which would be one held key.
            # A success, a false start, and a failure that is still open when the graph ends.
            for index, (keys, state) in enumerate(
                (("yuyzy", ": success"), ("yv", "void:"), ("yx", "saw an"))
            ):
                graph.insist("start")
                graph.until(lambda: f"episode {index + 1}: " in graph.log)  # noqa: B023
                graph.press(keys)
                graph.until(lambda: state in graph.log)  # noqa: B023
                if index < 2:
                    assert graph.call("reset").success
                    graph.until_episode(index=index + 1, phase=Phase.WAITING)
            episodes = graph.interrupt()
    assert [(episode["success"], episode["stages"]) for episode in episodes] == [(True, 2), (None, 0)]
    page = (report / "report.md").read_text()
    assert "Runs per cell: 2, on a real robot" in page
    assert "| mine  | 50 [9, 91]" in page
    assert "2: place" in page
