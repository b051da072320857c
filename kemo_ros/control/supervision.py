"""Decides when episodes start, stop and end, from requests and the nodes' heartbeats. Time is passed in."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kemo_ros.control.episode import Episode, Phase, Verdict
from kemo_ros.errors import KemoError
from kemo_ros.step import NS_PER_S

# So that every node has an episode's last step before it hears of the end.
_OVERRUN_S = 0.1
_SILENT = "has gone silent"


@dataclass(frozen=True)
class Heartbeat:
    """The fields are those of NodeStatus.msg."""

    revision: int = -1
    problem: str = "starting"
    fault: bool = True  # or the arms could be sent home, and set off once their node is up
    newest_frame_ns: int = 0
    heard_s: float = math.inf
    lost_id: int = 0


@dataclass(frozen=True)
class Rules:
    nodes: Sequence[str]
    episodes: int | None  # None: until told to quit
    unattended: bool  # nothing real can move, so episodes start by themselves
    demonstrating: bool  # the leaders command whole episodes
    recording: bool
    can_take_over: bool
    home_between: bool
    seconds: float | None  # the longest an episode lasts
    silence_s: float  # a node unheard for this long has failed


class Supervision:
    """A request either changes `episode` or raises KemoError with the reason."""

    def __init__(self, rules: Rules, first_id: int) -> None:
        self._rules = rules
        self._beats = dict.fromkeys(rules.nodes, Heartbeat())
        self._start_wanted = rules.unattended
        self._stop_cause, self._updated_s = "", math.inf
        self.instruction = ""
        self.episode = Episode(id=first_id, revision=1)

    def saved(self) -> dict[str, Any]:
        """What a successor needs, as JSON holds it."""
        state = {"start_wanted": self._start_wanted, "instruction": self.instruction}
        return state | {"episode": dataclasses.asdict(self.episode)}

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Go on after a restart. A stop stays latched, and real arms wait to be started again."""
        fields, self.instruction = saved["episode"], saved["instruction"]
        self.episode = Episode(
            **{**fields, "phase": Phase(fields["phase"]), "verdict": Verdict(fields["verdict"])}
        )
        running = self.episode.phase == Phase.RUNNING
        self._start_wanted = self._rules.unattended and (running or saved["start_wanted"])
        if self.episode.moving:
            self._halt()
            self._stop_cause = "the supervisor was restarted"

    def hear(self, node: str, heartbeat: Heartbeat) -> bool:
        """Whether it is news that should not wait for the next `update`."""
        if (before := self._beats.get(node)) is None:
            return False
        self._beats[node] = heartbeat
        return (before.revision, before.problem) != (heartbeat.revision, heartbeat.problem)

    def start(self) -> None:
        """Begin the episode, or resume a stopped one with its memory."""
        self._refuse_estop()
        if self.episode.phase == Phase.RUNNING:
            raise KemoError("already running")
        if self.episode.phase == Phase.HOMING:
            raise KemoError("the arms are still going home")
        self._refuse_open_recording()
        self._refuse_problem()
        self._start_wanted = True

    def stop(self) -> None:
        self._start_wanted = False
        self._halt()

    def estop(self) -> None:
        self._start_wanted = False
        self._change(phase=Phase.ESTOP, teleop=False)

    def reset(self) -> None:
        """End the episode and release the stop latch."""
        self._refuse_open_recording()
        verdict = self.episode.verdict or (Verdict.KEEP if self.episode.open else Verdict.DROP)
        self._start_wanted = self._rules.unattended
        self._change(phase=Phase.STOPPED, teleop=False, verdict=verdict)

    def home(self) -> None:
        self._refuse_estop()
        if self.episode.phase == Phase.RUNNING:
            raise KemoError("stop the episode first")
        self._refuse_problem(faults_only=True)
        self._start_wanted = False
        self._change(phase=Phase.HOMING, teleop=False)

    def save(self) -> None:
        self._decide(Verdict.KEEP)

    def discard(self) -> None:
        self._decide(Verdict.DROP)

    def redo(self) -> None:
        """Discard, and start again at once if the leaders still have the arms."""
        self._decide(Verdict.DROP)
        self._start_wanted = self._start_wanted or self.episode.teleop

    def takeover(self) -> None:
        """Hand the arms to the leaders, or back to the policy."""
        if not self._rules.can_take_over:
            raise KemoError("taking over needs a rollout and a robot with leaders")
        if self.episode.phase != Phase.RUNNING:
            raise KemoError("no episode is running")
        self._change(teleop=not self.episode.teleop)

    def end(self, verdict: Verdict) -> None:
        """End an open episode. Between demonstrations, real leaders keep the arms for resetting the scene."""
        episode, rules = self.episode, self._rules
        if episode.open:
            self._start_wanted = rules.unattended and episode.phase != Phase.ESTOP
            phase = Phase.STOPPED if episode.phase == Phase.RUNNING else episode.phase
            teleop = episode.teleop and rules.demonstrating and not rules.unattended
            self._change(phase=phase, teleop=teleop, verdict=verdict)

    def update(self, now_s: float) -> None:
        """Act on the heartbeats."""
        frozen, self._updated_s = now_s - self._updated_s > self._rules.silence_s, now_s
        for node, beat in self._beats.items():
            if now_s - beat.heard_s > self._rules.silence_s:
                self._beats[node] = dataclasses.replace(beat, problem=_SILENT, fault=True)
        fault = "the supervisor was frozen" if frozen else self._problem(faults_only=True)
        if self.episode.moving and fault:
            self._start_wanted = self._rules.unattended
            self._halt()
            self._stop_cause = fault
        if self._stop_cause and not frozen and fault.endswith(_SILENT):
            self._stop_cause = fault  # those that read a node miss it sooner than we do
        self._drop_if_lost()
        age_s = (self._newest_frame_ns() - self.episode.start_ns) / NS_PER_S
        if self.episode.phase == Phase.RUNNING and age_s >= (self._rules.seconds or math.inf) + _OVERRUN_S:
            self.end(Verdict.KEEP)
        problem = self._problem()
        if problem and not self._rules.unattended:
            self._start_wanted = False  # or the arms would move whenever it clears
        if all(beat.revision == self.episode.revision for beat in self._beats.values()):
            self._advance(problem)
        self.episode = dataclasses.replace(self.episode, problem=problem or self._stop_cause)

    def _drop_if_lost(self) -> None:
        episode = self.episode
        if episode.verdict == Verdict.DROP or all(it.lost_id != episode.id for it in self._beats.values()):
            return
        if episode.open:
            self.end(Verdict.DROP)
        else:  # it was to be kept, but was not saved in time
            self._change(verdict=Verdict.DROP, last=False)

    def _advance(self, problem: str) -> None:
        episode = self.episode
        if episode.last or episode.phase in (Phase.RUNNING, Phase.ESTOP):
            return
        if episode.phase == Phase.HOMING:
            self._change(phase=Phase.STOPPED if episode.start_ns else Phase.WAITING)
        elif episode.verdict:
            self._next_episode()
        elif not self._start_wanted or problem:
            return
        elif self._rules.demonstrating and not episode.teleop:
            self._change(teleop=True)
        elif episode.start_ns:
            self._start_wanted = False
            self._change(phase=Phase.RUNNING)
        elif start_ns := self._newest_frame_ns():
            self._start_wanted = False
            self._change(phase=Phase.RUNNING, start_ns=start_ns, instruction=self.instruction)

    def _newest_frame_ns(self) -> int:
        return max(beat.newest_frame_ns for beat in self._beats.values())

    def _next_episode(self) -> None:
        episode, rules = self.episode, self._rules
        index = episode.index + (episode.verdict == Verdict.KEEP)
        if index == rules.episodes:
            self._change(last=True, teleop=False)
            return
        # Only straight from teleoperation: after a stop, nothing moves unasked.
        homing = rules.home_between and episode.teleop
        phase = Phase.HOMING if homing else Phase.WAITING
        self._change(
            id=episode.id + 1,
            index=index,
            phase=phase,
            teleop=episode.teleop and not homing,
            start_ns=0,
            verdict=Verdict.UNDECIDED,
        )

    def _decide(self, verdict: Verdict) -> None:
        if not self._rules.recording:
            raise KemoError("nothing is being recorded")
        if not self.episode.open:
            raise KemoError("no episode is open")
        self.end(verdict)

    def _halt(self) -> None:
        if self.episode.moving:
            self._change(phase=Phase.STOPPED if self.episode.start_ns else Phase.WAITING, teleop=False)

    def _change(self, **fields: Any) -> None:
        self._stop_cause = ""
        self.episode = dataclasses.replace(self.episode, revision=self.episode.revision + 1, **fields)

    def _problem(self, faults_only: bool = False) -> str:
        """Sources come first in `nodes`, so a cause is named ahead of its effects."""
        troubled = [(node, beat) for node, beat in self._beats.items() if beat.problem]
        faults = [(node, beat) for node, beat in troubled if beat.fault]
        return next((f"{node}: {beat.problem}" for node, beat in (faults if faults_only else troubled)), "")

    def _refuse_problem(self, faults_only: bool = False) -> None:
        if not self._rules.unattended and (problem := self._problem(faults_only)):
            raise KemoError(problem)

    def _refuse_estop(self) -> None:
        if self.episode.phase == Phase.ESTOP:
            raise KemoError("the emergency stop is latched; reset releases it")

    def _refuse_open_recording(self) -> None:
        if self._rules.recording and self.episode.open:
            raise KemoError("save or discard the open episode first")
