import json
import subprocess
import sys

import av
import pytest
from fakes.tiny_training import kemo, refusal, tiny_training

from kemo_ros.evaluation import score
from kemo_ros.evaluation.outcomes import Outcome
from kemo_ros.evaluation.score import evaluate
from kemo_ros.sim.task import VALIDATION, find_task

EVAL_WITHOUT_TORCH = """
import sys
from kemo_ros.cli.main import main
from kemo_ros.sim.task import find_task
find_task("cover-blocks").time_limit_s = 2.0
code = main(["eval", "--model", sys.argv[1], "--episodes", "1", "--seed", "7", "--validation", "--json"])
assert "torch" not in sys.modules
sys.exit(code)
"""


def test_a_model_trained_here_rolls_out_without_torch(tmp_path_factory):
    command = [sys.executable, "-c", EVAL_WITHOUT_TORCH, tiny_training(tmp_path_factory).model]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert (result["episodes"], result["success_rate"], result["stage_rate"]) == (1, 0, 0)
    assert (result["outcomes"][0]["seed"], result["outcomes"][0]["failed_stage"]) == (7, "cover left")


def test_outcomes_do_not_depend_on_the_workers():
    alone, shared = (
        evaluate("put-back", None, range(2), stream=VALIDATION, workers=count) for count in (1, 2)
    )
    assert alone == shared
    assert [(outcome.seed, outcome.success) for outcome in alone] == [(0, True), (1, True)]


def test_an_interrupted_evaluation_plays_only_what_is_missing(monkeypatch, capsys, tmp_path):
    played = []

    def play(job):
        cell, seed = job
        played.append((cell.setup.model, cell.setup.disturbance, seed))
        if len(played) == 4:
            raise KeyboardInterrupt
        stages = 6 if cell.setup.model == "kemo" else 3
        return Outcome(setup=cell.setup, seed=seed, stages=stages, failure="stuck" * (stages < 6))

    monkeypatch.setattr(score, "_score", play)
    command = ("eval", "--memory", "kemo", "none", "--episodes", 2, "--workers", 1, "--json")
    command += ("--report", tmp_path / "report", "--videos", 0)
    assert (kemo(*command), kemo(*command)) == (130, 0)
    assert played[3:] == [("none", "", 1)] * 2
    result = json.loads(capsys.readouterr().out)
    assert (result["episodes"], result["success_rate"], result["stage_rate"]) == (4, 0.5, 0.75)
    assert [(gap["model"], gap["success_difference"]) for gap in result["comparisons"]] == [("none", -1)]

    del played[:]
    played += [None] * 4
    assert kemo(*command, "--disturb", "pauses") == 0
    assert played[4:] == [(model, "pauses", seed) for model in ("kemo", "none") for seed in (0, 1)]
    assert kemo(*command, "--delay", 0.1) == 0
    assert len(played) == 12


def test_a_failure_is_filmed_and_linked(monkeypatch, tmp_path):
    monkeypatch.setattr(find_task("cover-blocks"), "time_limit_s", 1.0)
    assert kemo("eval", "--episodes", 2, "--validation", "--workers", 1, "--report", tmp_path) == 0
    (video,) = tmp_path.glob("failures/*")
    assert f"(failures/{video.name}): ran out of time at 'cover left'" in (tmp_path / "report.md").read_text()
    with av.open(video) as container:
        frames = [frame.to_ndarray(format="gray") for frame in container.decode(video=0)]
    assert len(frames) == 30
    assert abs(frames[0].astype(int) - frames[9])[40:].mean() > 1  # the arms have moved


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--task", "cover_blocks"), "did you mean 'cover-blocks'?"),
        (("--memory", "perfect"), "unknown shipped memory 'perfect'"),
        (("--disturb", "pause"), "did you mean 'pauses'?"),
        (("--against", "none"), "unknown model to compare with 'none'"),
        (("--videos", "2"), "needs --report"),
        (("--episodes", "0"), "'0' is not a whole number"),
        (("--episodes", "2000000000"), "at most 1000000"),
    ],
)
def test_a_bad_flag_is_named(capsys, flags, cause):
    assert cause in refusal(capsys, "eval", *flags)
