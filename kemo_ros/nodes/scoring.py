"""A rollout's scores, the operator's or the simulator's, and the report that they add up to."""

import functools
import os
import time
from contextlib import ExitStack
from typing import Self

from kemo_ros import msg
from kemo_ros.control.episode import Episode, Phase, Verdict
from kemo_ros.errors import KemoError
from kemo_ros.evaluation import report
from kemo_ros.evaluation.outcomes import Outcome, Results, Setup, open_results
from kemo_ros.evaluation.scorecard import Scorecard, parse_stages
from kemo_ros.evaluation.setups import Player, digest, real_setup, simulated_setup
from kemo_ros.evaluation.summary import Summary
from kemo_ros.nodes.account import Account
from kemo_ros.nodes.run import Run


class Scoring(ExitStack):
    """With neither `stages` nor `report` among the options, it does nothing. Leaving it writes the report."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        options, self._run = run.options, run
        if options.stages and not run.real:
            raise KemoError("stages are for a real robot; the simulator scores its own")
        if options.report and run.real and not options.stages:
            raise KemoError("a report on a real robot needs --stages: the names of the stages, or how many")
        if options.report and run.recording and not run.real:
            raise KemoError("recording shifts the simulator's seeds, so choose between --out and --report")
        if options.stages and not os.isatty(0):
            raise KemoError("stages are scored by key, so run kemo rollout in a terminal")
        self._stage_names = parse_stages(options.stages) if options.stages else ()
        self._card: Scorecard | None = None  # from the episode's start until it is counted
        self._episode, self._began_s = Episode(), 0.0
        self._results: Results | None = None

    def __enter__(self) -> Self:
        if self._run.options.report or self._stage_names:
            self._results = self.enter_context(open_results(self._run.options.report))
            self.callback(self._finish)
            self._setup()  # which may be slow the first time, and no heartbeat is due yet
        return self

    def enter(self, episode: Episode, before: Episode) -> None:
        if episode.id != before.id or episode.verdict == Verdict.DROP:
            self._card = None
        if episode.open and (episode.id != before.id or not before.start_ns):
            self._card = Scorecard(self._stage_names) if self._stage_names else None
            self._began_s = time.monotonic()
        if self._card and episode.teleop and episode.phase == Phase.RUNNING and not before.teleop:
            self._card.fail("the operator took over")
        self._episode = episode

    def mark(self, request: str) -> str:
        """Act on a scoring key, and say where that leaves the score."""
        if not self._stage_names:
            return "to score runs by key, start with --stages"
        if not (self._card and self._episode.open):
            return "no episode is open, so there is nothing to score"
        self._card.mark(request)
        return f"  {self._card.state}"

    def status(self) -> msg.TaskStatus | None:
        """The operator's score, as the simulator would give it."""
        if not (card := self._card) or card.void:
            return None
        return msg.TaskStatus(
            steps=round((time.monotonic() - self._began_s) * self._run.rate_hz),
            stages=card.stage_names[: card.stages],
            stage_count=len(card.stage_names),
            success=card.success,
            failure=card.failure,
            real_time_factor=1.0,
        )

    def keep(self, account: Account | None, task: msg.TaskStatus) -> None:
        """Count a run. On a real robot, its number follows those of earlier sessions."""
        self._card = None
        if not (self._results and task.stage_count):
            return
        setup, run = self._setup(), self._run
        earlier = (seed for other, seed in self._results.outcomes if other == setup)
        self._results.add(
            Outcome(
                setup=setup,
                seed=max(earlier, default=-1) + 1 if run.real else run.options.seed + self._episode.index,
                stages=len(task.stages),
                failure="" if task.success else task.failure or "stopped early",
                duration_s=round(task.steps / run.rate_hz, 2),
                keyframes=len(account.keyframes) if account else 0,
            )
        )

    @functools.cached_property
    def _player(self) -> Player:
        run = self._run
        if not run.options.server:
            return Player.of(run.bundle)
        # A stock server does not name its model, so its sessions are never pooled.
        return Player(run.options.server, digest(str(time.time())) if run.stock else run.metadata.model)

    def _setup(self) -> Setup:
        options = self._run.options
        if self._run.real:
            return real_setup(self._player, self._episode.instruction, self._stage_names)
        return simulated_setup(self._player, options.task, played="live", engine=options.engine)

    def _finish(self) -> None:
        assert self._results
        if self._card and self._card.touched and (status := self.status()):
            self.keep(None, status)  # the graph ended before the episode did
        played = "real" if self._run.real else "live"
        if outcomes := [
            outcome for outcome in self._results.outcomes.values() if outcome.setup.played == played
        ]:
            summary = Summary(outcomes)
            if folder := self._run.options.report:
                report.write_report(summary, folder)
            print(report.text(summary))
