from xml.etree import ElementTree

import pytest
from fakes.outcomes import outcomes

from kemo_ros.evaluation import report
from kemo_ros.evaluation.summary import Row, Summary

MEAN = "mean of 2 paper tasks"
RUNS = [
    *outcomes("ours", "stack", [4] * 9 + [2], group="paper"),
    *outcomes("ours", "sort", [4] * 10),
    *outcomes("ours", "pour", [4] * 5 + [0] * 5, group="paper"),
    *outcomes("ours", "stack", [4] * 7 + [2] * 3, group="paper", disturbance="pauses"),
    *outcomes("base", "stack", [1] * 9 + [4], group="paper"),
    *outcomes("base", "pour", [4, 0, 0, 0], first_seed=8, group="paper"),
]


def table(text, heading):
    lines = text.split(f"## {heading}")[1].split("\n\n")[1].splitlines()
    return [[cell.strip() for cell in line[2:-2].split(" | ")] for line in lines[:1] + lines[2:]]


def test_the_table_has_models_down_and_tasks_across():
    header, ours, paused, base = table(report.text(Summary(RUNS)), "Task success")
    assert header == ["Model", "stack", "pour", MEAN, "sort"]
    assert ours[:3] == ["ours", "90 [60, 98]", "50 [24, 76]"]
    assert (ours[3][:2], ours[4]) == ("70", "100 [72, 100]")
    assert paused == ["ours, pauses", "70 [40, 89]", "", "", ""]
    assert base[3].startswith("18 ")  # of 10% and 25%, not 2 runs in 14


def test_differences_use_only_the_seeds_that_both_played():
    differences = Summary(RUNS, ["base"]).differences
    ours, base = Row("ours", ""), Row("base", "")
    stack, pour = differences[ours, base, "stack"], differences[ours, base, "pour"]
    assert (stack.wins, stack.losses, stack.success.value) == (9, 1, pytest.approx(0.8))
    assert stack.stages.value == pytest.approx((9 * 0.75 - 0.5) / 10)
    assert (pour.pairs, pour.wins, pour.losses, pour.success.value) == (2, 0, 1, -0.5)
    assert differences[Row("ours", "pauses"), ours, "stack"].success.value == pytest.approx(-0.2)
    assert (ours, base, "sort") not in differences


def test_one_cell_is_told_in_words_with_its_first_errors():
    assert report.text(Summary(outcomes("ours", "stack", [4, 2, 0, 2]))).splitlines()[::2] == [
        "1 of 4 episodes succeeded: 25% (95% interval 5% to 70%)",
        "   2 at stage 3: stuck after 2 (seeds 1, 3)",
    ]


def test_a_retrained_model_is_not_pooled_with_its_namesake():
    runs = outcomes("ours", "stack", [4], model_digest="aaa") + outcomes(
        "ours", "stack", [0], model_digest="bbb"
    )
    assert [(score["model"], score["success_rate"]) for score in Summary(runs).data()["scores"]] == [
        ("ours aaa", 1),
        ("ours bbb", 0),
    ]


def test_runs_on_two_engines_are_not_pooled():
    runs = outcomes("ours", "stack", [4], engine="openvino") + outcomes("ours", "stack", [0])
    assert [(score["model"], score["success_rate"]) for score in Summary(runs).data()["scores"]] == [
        ("ours on openvino", 1),
        ("ours on auto", 0),
    ]


def test_names_stay_text_and_bars_match_the_rates(tmp_path):
    name = "<b>a|b</b> [x](y)"
    report.write_report(
        Summary(outcomes(name, "stack", [4, 0]) + outcomes("base", "stack", [4, 4])), tmp_path
    )
    page = (tmp_path / report.REPORT).read_text()
    assert table(page, "Where runs")[1] == [
        "stack",
        r"\<b\>a\|b\</b\> [x]\(y)",
        "1",
        "1: a",
        "stuck after 0",
        "seed 1",
    ]
    plot = ElementTree.parse(tmp_path / report.PLOT)
    assert name in [text.text for text in plot.findall(".//{*}text")]
    half, whole = (float(bar.get("width")) for bar in plot.findall(".//{*}g/{*}rect"))
    assert whole == 2 * half > 0
