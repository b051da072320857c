"""The user's terminal: prints what happens, takes keys, and ends the graph after the last episode."""

import functools
import os
import select
import termios
import time
from typing import Any

from std_srvs.srv import Trigger

from kemo_ros import msg
from kemo_ros.control.episode import Episode, Phase, Verdict
from kemo_ros.nodes import topics
from kemo_ros.nodes.account import Account
from kemo_ros.nodes.base import HEARTBEAT_S, KemoNode, without_digits
from kemo_ros.nodes.keys import SCORING, SCORING_HELP, Keys, key_help
from kemo_ros.nodes.scoring import Scoring
from kemo_ros.nodes.scratch import add_result, read_note, write_note
from kemo_ros.serving.stock import stock_names

# Shorter problems, such as a node that is still starting, are not worth a line.
_LASTING_S = 3.0
_KEY_POLL_S = 0.02


class Reporter(KemoNode):
    def configure(self) -> None:
        self._account = Account(self.run, 0)
        self._outcome = msg.TaskStatus()
        self._stages = 0
        self._scoring = self.resources.enter_context(Scoring(self.run))
        self._closed_id = read_note(self.options, "reporter").get("closed_id", 0)  # last summed up
        self._problem, self._problem_since_s, self._told = "", 0.0, ""
        self.subscribe_in_episode(topics.EVENTS, self._on_event)
        self.subscribe_in_episode(topics.TASK, self._on_task)
        kept = {"saliency": topics.SALIENCY, "control": topics.CONTROL, "saved": topics.SAVED}
        for name, topic in (kept | ({"memory": topics.MEMORY} if self.run.mode == "replay" else {})).items():
            self.subscribe_in_episode(topic, functools.partial(self._keep, name))
        self.every(HEARTBEAT_S, self._tell_problem)
        for line in self._introduction():
            print(line)
        if self.run.real and os.isatty(0):
            self._listen_to_keys()
        elif self.run.real:
            print(f"start with: ros2 service call {self.get_namespace()}/start std_srvs/srv/Trigger")

    def _introduction(self) -> list[str]:
        run = self.run
        if run.mode == "replay":
            return [f"replaying {run.options.dataset}; nothing moves"]
        lines = [
            f"robot: {run.robot.name} (real)"
            if run.real
            else f"robot: the simulator, task {run.options.task}"
        ]
        if run.mode == "rollout":
            model = run.options.server or run.options.model or "the shipped one"
            lines.append(f"model: {model}, memory {run.memory.name}")
        if run.stock:
            cameras = ", ".join(map(" as ".join, zip(run.cameras, stock_names(run.cameras), strict=True)))
            lines.append(
                f"a stock openpi server, taken to fit this robot at {run.rate_hz:g} Hz, with {cameras}"
            )
        if run.speed < 1:
            cause = (
                "the server does not name its model"
                if run.stock
                else "this is the model's first run on this robot"
            )
            why = "" if run.options.speed else f", as {cause}"
            lines.append(f"speed: {run.speed:.0%} of the limits{why}")
        return [*lines, *[f"recording into {run.options.out}"] * run.recording]

    def take_episode(self, message: msg.Episode) -> None:
        self._outcome = self._scoring.status() or message.task
        super().take_episode(message)
        self._tell_problem()

    def enter(self, episode: Episode, before: Episode) -> None:
        if episode.id != before.id:
            rejoined = self.restarted and not before.id
            self._account, self._stages = Account(self.run, episode.index, rejoined), 0
            if rejoined and episode.open and self.options.stages:
                print("this episode's score was lost in a restart: mark its stages again")
        self._scoring.enter(episode, before)
        if line := self._describe(episode, before):
            print(line)
        self._try_closing()

    def _describe(self, episode: Episode, before: Episode) -> str:
        if episode.phase == before.phase and episode.teleop == before.teleop:
            return ""
        if episode.phase == before.phase == Phase.RUNNING:
            return "  the leaders have the arms" if episode.teleop else "  the policy has the arms"
        if episode.phase == Phase.RUNNING:
            return (
                "  resumed"
                if before.start_ns
                else f"{self._account.title}: {episode.instruction or 'started'}"
            )
        if episode.phase == Phase.ESTOP:
            return "EMERGENCY STOP: the arms hold until a reset"
        if episode.phase == Phase.HOMING:
            return "going home"
        if episode.teleop and not before.teleop:
            return "moving slowly to the leaders' pose" if self.run.real else ""
        if before.phase != Phase.HOMING and before.moving and not (episode.verdict or episode.teleop):
            self._told = episode.problem
            advice = "; save or discard" if self.run.recording and episode.open else ""
            return f"  stopped{episode.problem and ' by '}{episode.problem}{advice}"
        return ""

    def _tell_problem(self) -> None:
        episode, now_s = self.episode, time.monotonic()
        if episode.problem != self._problem:
            self._problem, self._problem_since_s = episode.problem, now_s
        idle = self.run.real and episode.id and episode.phase == Phase.WAITING
        if not episode.problem:
            news = f"ready for {self._account.title}" if idle else ""
        elif episode.moving or now_s - self._problem_since_s > _LASTING_S:
            news = episode.problem
        else:
            return
        if episode.problem and without_digits(news) != without_digits(self._told):
            print(f"! {news}")
        elif not episode.problem and news and news != self._told:
            print(news)
        self._told = news

    def _on_event(self, event: msg.Event) -> None:
        self._account.events.append(event)
        if event.accepted and self.run.mode != "record":
            number = len(self._account.keyframes)
            time_s = (event.step - self.run.first_step(self.episode.index)) / self.run.rate_hz
            print(f"  {time_s:5.1f} s  keyframe {number} (step {event.step}: {event.reason})")
        self._try_closing()

    def _on_task(self, task: msg.TaskStatus) -> None:
        for number, stage in enumerate(task.stages[self._stages :], self._stages + 1):
            print(f"  {task.steps / self.run.rate_hz:5.1f} s  stage {number} of {task.stage_count}: {stage}")
            self._stages = number

    def _keep(self, name: str, message: Any) -> None:
        setattr(self._account, name, message)
        self._try_closing()

    def _try_closing(self) -> None:
        episode, account = self.episode, self._account
        if episode.verdict and episode.start_ns and self._closed_id != episode.id:
            kept = episode.verdict == Verdict.KEEP
            if kept and not account.complete(self._outcome):
                return
            self._closed_id = episode.id
            write_note(self.options, "reporter", {"closed_id": episode.id})
            if not self.run.real:
                self._on_task(self._outcome)
            print(account.line(self._outcome) if kept else f"{account.title}: discarded")
            if kept:
                add_result(self.options, account.result(self._outcome))
                self._scoring.keep(account, self._outcome)
        self.settle(episode)
        if episode.last:
            self.stopping.set()

    def _listen_to_keys(self) -> None:
        self._clients_by_name = {name: self.create_client(Trigger, name) for name in topics.SERVICES}
        self._keys = Keys(self.run.recording)
        termios.tcflush(0, termios.TCIFLUSH)  # what was typed during start-up
        print(key_help(self.run.recording, self.run.rules.can_take_over))
        if self.options.stages:
            print(SCORING_HELP)
        self.every(_KEY_POLL_S, self._read_keys)

    def _read_keys(self) -> None:
        if select.select([0], [], [], 0)[0]:
            typed = os.read(0, 1024).decode(errors="replace")
            for request in self._keys.requests(typed, self.episode, time.monotonic()):
                self._request(request)

    def _request(self, name: str) -> None:
        if name in SCORING.values():
            print(self._scoring.mark(name))
        elif name == "quit" and self.run.recording and self.episode.open:
            print("quit: save or discard the open episode first")
        elif name == "quit":
            self.stopping.set()
        elif not self._clients_by_name[name].service_is_ready():
            print(f"{name}: the supervisor is not running")
        else:
            answer = self._clients_by_name[name].call_async(Trigger.Request())
            answer.add_done_callback(
                lambda done: done.result().success or print(f"{name}: {done.result().message}")
            )


NODE = Reporter
