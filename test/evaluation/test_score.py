import json
import subprocess
import sys

import pytest
from fakes.tiny_training import kemo, refusal, tiny_training

from kemo_ros.evaluation import score
from kemo_ros.evaluation.score import Outcome, evaluate
from kemo_ros.sim.task import VALIDATION

EVAL_WITHOUT_TORCH = """
import sys
from kemo_ros.cli.main import main
code = main(["eval", "--model", sys.argv[1], "--episodes", "1", "--seed", "7", "--json"])
assert "torch" not in sys.modules
sys.exit(code)
"""


def test_a_model_trained_here_rolls_out_without_torch(tmp_path_factory):
    command = [sys.executable, "-c", EVAL_WITHOUT_TORCH, tiny_training(tmp_path_factory).model]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert (result["episodes"], result["success_rate"], result["stage_rate"]) == (1, 0, 0)
    assert result["outcomes"][0]["seed"] == 7
    assert "'cover left'" in result["outcomes"][0]["failure"]


def test_the_expert_succeeds():
    outcomes = evaluate("cover-blocks", None, range(2), stream=VALIDATION, workers=1)
    assert outcomes == [Outcome(seed, True, 6, "") for seed in range(2)]


def test_rates_count_episodes_and_stages(monkeypatch, capsys):
    outcomes = [Outcome(0, True, 6, ""), *(Outcome(seed, False, 2, "stuck") for seed in (1, 2, 3))]
    monkeypatch.setattr(score, "evaluate", lambda *_: outcomes)
    assert kemo("eval", "--expert", "--json") == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["episodes"], result["success_rate"], result["stage_rate"]) == (4, 0.25, 0.5)
    assert kemo("eval", "--expert") == 0
    summary, failure = capsys.readouterr().out.splitlines()
    assert summary == "1 of 4 episodes succeeded (25%), with 3.00 of 6 stages on average"
    assert failure.split() == ["3", "stuck"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--task", "cover_blocks"), "did you mean 'cover-blocks'?"),
        (("--memory", "perfect"), "unknown shipped memory 'perfect'"),
        (("--model", "m", "--memory", "none"), "not allowed with"),
        (("--episodes", "0"), "'0' is not a whole number"),
    ],
)
def test_a_bad_flag_is_named(capsys, flags, cause):
    assert cause in refusal(capsys, "eval", *flags)
