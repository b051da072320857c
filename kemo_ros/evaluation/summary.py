"""From outcomes to the figures of a report: one score per model and task, and paired differences."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from kemo_ros.evaluation.outcomes import Outcome, Setup
from kemo_ros.evaluation.statistics import Estimate, bootstrap, mcnemar, wilson


class Row(NamedTuple):
    model: str
    disturbance: str

    def __str__(self) -> str:
        return f"{self.model}, {self.disturbance}" if self.disturbance else self.model


@dataclass(frozen=True)
class Score:
    episodes: int
    success: Estimate
    stages: Estimate


@dataclass(frozen=True)
class Difference:
    """One row's score less another's, over the seeds that both played."""

    pairs: int
    success: Estimate
    stages: Estimate
    wins: int  # seeds on which only the first succeeded
    losses: int

    @property
    def p_value(self) -> float:
        return mcnemar(self.wins, self.losses)


class Summary:
    """Rows and columns come in the order of the outcomes.

    A column is a task, or the mean of a group's tasks, each counting equally.
    """

    def __init__(self, outcomes: Sequence[Outcome], baselines: Sequence[str] = ()) -> None:
        """Each model is compared with each of the `baselines`, by default the first model."""
        models = _model_labels([each.setup for each in outcomes])
        tasks = _labels((each.setup.task, each.setup.task_digest) for each in outcomes)
        self.outcomes = outcomes
        self.cells: dict[tuple[Row, str], dict[int, Outcome]] = {}
        groups: dict[str, dict[str, None]] = {}
        for outcome in outcomes:
            setup = outcome.setup
            task = tasks[setup.task, setup.task_digest]
            row = Row(models[setup.model, setup.model_digest, setup.engine], setup.disturbance)
            self.cells.setdefault((row, task), {})[outcome.seed] = outcome
            groups.setdefault(setup.group, {})[task] = None
        self.rows = list(dict.fromkeys(row for row, _ in self.cells))
        self.columns: dict[str, list[str]] = {}
        for group, members in groups.items():
            self.columns |= {task: [task] for task in members}
            if group and len(members) > 1:
                self.columns[f"mean of {len(members)} {group} tasks"] = list(members)
        self.scores = {
            (row, column): _score([list(self.cells[row, task].values()) for task in tasks])
            for row in self.rows
            for column, tasks in self.columns.items()
            if all((row, task) in self.cells for task in tasks)
        }
        named = [label for name in baselines for (model, *_), label in models.items() if model == name]
        self.differences = {
            (row, other, column): difference
            for row, other in self._comparisons(named or [self.rows[0].model])
            for column, tasks in self.columns.items()
            if (difference := self._difference(row, other, tasks))
        }

    def first_errors(self, row: Row, task: str) -> list[tuple[Outcome, list[int]]]:
        """Each way of failing, the commonest first: an example, and the seeds that failed so."""
        ways: dict[tuple[int, str], list[Outcome]] = {}
        for outcome in self.cells[row, task].values():
            if not outcome.success:
                ways.setdefault((outcome.stages, outcome.failure), []).append(outcome)
        commonest = sorted(ways.values(), key=lambda alike: (-len(alike), alike[0].stages))
        return [(alike[0], [outcome.seed for outcome in alike]) for alike in commonest]

    def data(self) -> dict[str, Any]:
        """For --json. The rates at the top are over every episode."""
        outcomes = self.outcomes
        return {
            "episodes": len(outcomes),
            "success_rate": sum(outcome.success for outcome in outcomes) / len(outcomes),
            "stage_rate": sum(outcome.stage_rate for outcome in outcomes) / len(outcomes),
            "scores": [
                {**row._asdict(), "task": column, "episodes": score.episodes, **_rates(score, "rate")}
                for (row, column), score in self.scores.items()
            ],
            "comparisons": [
                {**row._asdict(), "against": other._asdict(), "task": column, **_rates(gap, "difference")}
                | {name: getattr(gap, name) for name in ("pairs", "wins", "losses", "p_value")}
                for (row, other, column), gap in self.differences.items()
            ],
            "outcomes": [
                {
                    **row._asdict(),
                    "task": task,
                    "success": outcome.success,
                    "failed_stage": outcome.failed_stage,
                }
                | outcome.model_dump(exclude={"setup"})
                for (row, task), cell in self.cells.items()
                for outcome in cell.values()
            ],
        }

    def _comparisons(self, baselines: Sequence[str]) -> list[tuple[Row, Row]]:
        pairs: list[tuple[Row, Row]] = []
        for baseline in baselines:
            for row in self.rows:
                if row.model != baseline and (other := Row(baseline, row.disturbance), row) not in pairs:
                    pairs.append((row, other))
        return pairs + [(row, Row(row.model, "")) for row in self.rows if row.disturbance]

    def _difference(self, row: Row, other: Row, tasks: Sequence[str]) -> Difference | None:
        cells = [(self.cells.get((row, task), {}), self.cells.get((other, task), {})) for task in tasks]
        groups = [[(ours[seed], theirs[seed]) for seed in ours if seed in theirs] for ours, theirs in cells]
        if not all(groups):
            return None
        successes = [[ours.success - theirs.success for ours, theirs in group] for group in groups]
        stages = [[ours.stage_rate - theirs.stage_rate for ours, theirs in group] for group in groups]
        signs = Counter(sign for group in successes for sign in group)
        return Difference(signs.total(), bootstrap(successes, -1), bootstrap(stages, -1), signs[1], signs[-1])


def _score(groups: Sequence[Sequence[Outcome]]) -> Score:
    successes = [[outcome.success for outcome in group] for group in groups]
    return Score(
        sum(map(len, groups)),
        wilson(sum(successes[0]), len(successes[0])) if len(groups) == 1 else bootstrap(successes),
        bootstrap([[outcome.stage_rate for outcome in group] for group in groups]),
    )


def _rates(figures: Score | Difference, suffix: str) -> dict[str, Any]:
    return {
        f"success_{suffix}": figures.success.value,
        "success_interval": figures.success[1:],
        f"stage_{suffix}": figures.stages.value,
        "stage_interval": figures.stages[1:],
    }


def _model_labels(setups: Sequence[Setup]) -> dict[tuple[str, str, str], str]:
    """By name, digest and engine. Live sessions on several engines can share a report."""
    distinct = dict.fromkeys((setup.model, setup.model_digest, setup.engine) for setup in setups)
    labels, engines = _labels(key[:2] for key in distinct), Counter(key[:2] for key in distinct)
    return {key: labels[key[:2]] + f" on {key[2]}" * (engines[key[:2]] > 1) for key in distinct}


def _labels(things: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """Each name alone, or with its digest if two things share it, as a retrained model does."""
    distinct = dict.fromkeys(things)
    uses = Counter(name for name, _ in distinct)
    return {(name, digest): f"{name} {digest[:6]}" if uses[name] > 1 else name for name, digest in distinct}
