"""A summary in words and Markdown tables, which also read well in a terminal."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from kemo_ros.evaluation.outcomes import Outcome
from kemo_ros.evaluation.plot import plot
from kemo_ros.evaluation.statistics import Estimate
from kemo_ros.evaluation.summary import Difference, Score, Summary
from kemo_ros.files import staged

REPORT, PLOT = "report.md", "plot.svg"
_SEEDS_SHOWN = 6
_PLAYED = {
    "lockstep": "in lockstep simulation",
    "live": "on the live graph, in simulation",
    "real": "on a real robot, scored by its operator",
}


def write_report(summary: Summary, folder: Path, videos: Mapping[Outcome, str] | None = None) -> None:
    parts = ["# Evaluation", f"![Success rates]({PLOT})", tables(summary), _first_errors(summary)]
    if videos:
        links = (f"- [{Path(path).stem}]({path}): {_plain(run.failure)}" for run, path in videos.items())
        parts += ["## Videos of failures", "\n".join(links)]
    page = "\n\n".join(parts) + "\n"
    for name, text in ((PLOT, plot(summary)), (REPORT, page)):
        with staged(folder / name) as draft:
            draft.write_text(text, "utf-8")


def text(summary: Summary) -> str:
    """For the terminal: a few lines about one model on one task, and tables for more."""
    if len(summary.cells) > 1:
        return tables(summary)
    (cell,) = summary.cells
    score = summary.scores[cell]
    successes = sum(outcome.success for outcome in summary.outcomes)
    lines = [
        f"{successes} of {score.episodes} episodes succeeded: {_with_interval(score.success)}",
        f"stages completed: {_with_interval(score.stages)}",
    ]
    for example, seeds in summary.first_errors(*cell):
        lines.append(f"{len(seeds):>4} at stage {example.stages + 1}: {example.failure} ({_seeds(seeds)})")
    return "\n".join(lines)


def tables(summary: Summary) -> str:
    parts = [
        _method(summary),
        "## Task success, %",
        _scores(summary, lambda score: _percent(score.success)),
        "## Stage completion, %",
        _scores(summary, lambda score: _percent(score.stages)),
    ]
    if summary.differences:
        parts += [
            "## Difference in task success on shared seeds, points",
            _differences(summary, lambda gap: f"{_percent(gap.success, '+')}, {_p(gap.p_value)}"),
            "Each p is from McNemar's exact test, two-sided, and is not corrected for the number of tests.",
            "## Difference in stage completion on shared seeds, points",
            _differences(summary, lambda gap: _percent(gap.stages, "+")),
        ]
    return "\n\n".join(parts)


def _method(summary: Summary) -> str:
    sizes = sorted({len(cell) for cell in summary.cells.values()})
    runs = f"{sizes[0]} to {sizes[-1]}" if len(sizes) > 1 else sizes[0]
    setups = {outcome.setup for outcome in summary.outcomes}
    where = " and ".join(sorted({_PLAYED[setup.played] for setup in setups}))
    sentences = [f"Runs per cell: {runs}, {where}.", "Brackets hold 95% intervals."]
    if delay_s := max(setup.delay_s for setup in setups):
        sentences.append(f"Inference takes {delay_s:g} s longer.")
    if any(setup.stream for setup in setups):
        sentences.append("These are validation scenes, which tuning may have seen.")
    return " ".join(sentences)


def _scores(summary: Summary, show: Callable[[Score], str]) -> str:
    shown = {key: show(score) for key, score in summary.scores.items()}
    rows = [[str(row), *(shown.get((row, column), "") for column in summary.columns)] for row in summary.rows]
    return _table(["Model", *summary.columns], rows)


def _differences(summary: Summary, show: Callable[[Difference], str]) -> str:
    shown = {key: show(gap) for key, gap in summary.differences.items()}
    rows = [
        [str(row), str(other), *(shown.get((row, other, column), "") for column in summary.columns)]
        for row, other in dict.fromkeys(key[:2] for key in shown)
    ]
    return _table(["Model", "Against", *summary.columns], rows)


def _first_errors(summary: Summary) -> str:
    rows = [
        [
            task,
            str(row),
            str(len(seeds)),
            f"{example.stages + 1}: {example.failed_stage}",
            example.failure,
            _seeds(seeds),
        ]
        for task in summary.columns
        for row in summary.rows
        if (row, task) in summary.cells
        for example, seeds in summary.first_errors(row, task)
    ]
    header = ["Task", "Model", "Runs", "Stage due", "Cause", "Which"]
    return "## Where runs first went wrong\n\n" + (_table(header, rows) if rows else "None failed.")


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [[_plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _plain(cell: str) -> str:
    """A user's names must not become markup. Square brackets alone are none, so intervals stay readable."""
    return re.sub(r"[\\`*_<>|&~$]|(?<=\])[(\[]", r"\\\g<0>", " ".join(cell.split()))


def _percent(estimate: Estimate, sign: str = "") -> str:
    value, low, high = (f"{round(100 * share):{sign}}" for share in estimate)
    return f"{value} [{low}, {high}]"


def _with_interval(estimate: Estimate) -> str:
    return f"{estimate.value:.0%} (95% interval {estimate.low:.0%} to {estimate.high:.0%})"


def _p(value: float) -> str:
    return f"p = {value:.2g}" if value >= 0.001 else "p ≤ 0.001"


def _seeds(seeds: Sequence[int]) -> str:
    more = " and more" * (len(seeds) > _SEEDS_SHOWN)
    return f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds[:_SEEDS_SHOWN]))}{more}"
