"""Owns the episode, the services and the stop latch."""

import functools
import time
from collections.abc import Callable

from rclpy.parameter import Parameter
from std_msgs.msg import Empty
from std_srvs.srv import Trigger

from kemo_ros import msg
from kemo_ros.control.episode import Verdict
from kemo_ros.control.supervision import Heartbeat, Supervision
from kemo_ros.errors import KemoError
from kemo_ros.nodes import topics
from kemo_ros.nodes.base import HEARTBEAT_S, KemoNode
from kemo_ros.nodes.convert import episode_msg, time_ns
from kemo_ros.nodes.hangs import Hangs
from kemo_ros.nodes.scratch import read_note, write_note

_HUNG_S = 10.0


class Supervisor(KemoNode):
    def configure(self) -> None:
        # Ids rise across restarts too, so no message from an earlier episode is taken for this one's.
        self._state = Supervision(self.run.rules, first_id=self.clock.now_ns() // 1_000_000)
        self._published, self._saved = self.episode, read_note(self.options, "supervisor")
        self.priority = 15 * self.run.real  # a stop must not wait for a busy computer
        self._task = msg.TaskStatus()
        self._episodes = self.publisher(topics.EPISODE)
        if not self.has_parameter("instruction"):
            self.declare_parameter("instruction", self.run.instruction)
        if self._saved:
            self._state.restore(self._saved)
            self.set_parameters([Parameter("instruction", value=self._state.instruction)])
        watched = () if self.run.mode == "replay" else self.run.own_nodes.keys() - {"supervisor"}
        self._hangs = Hangs(watched, self.options.launcher_pid, round(_HUNG_S / HEARTBEAT_S))
        self.every(HEARTBEAT_S, self._hangs.check)
        self.subscribe(topics.STATUS, self._on_status)
        self.subscribe(topics.TASK, self._on_task)
        for name in topics.SERVICES:
            self.create_service(
                Trigger, name, functools.partial(self._on_request, getattr(self._state, name))
            )
        alive = self.publisher(topics.SUPERVISOR_ALIVE)
        self.every(HEARTBEAT_S, lambda: alive.publish(Empty()))
        self.every(HEARTBEAT_S, self._update)
        self._update()

    def on_episode(self, message: msg.Episode) -> None:
        """Of two graphs that meet over the network, the newcomer gives way."""
        own = self._state.episode
        if not self.is_ours(message) and message.id < own.id and not (own.index or own.start_ns):
            where = f"in {self.get_namespace()}, on another computer"
            self.fail(KemoError(f"a graph is already running {where}; choose another namespace"))
        super().on_episode(message)

    def diagnosis(self) -> str:
        return self._state.episode.problem

    def _on_status(self, status: msg.NodeStatus) -> None:
        self._hangs.hear(status.node, status.pid)
        newest_frame_ns = time_ns(status.newest_frame)
        if status.setup != self.options.setup:
            status.problem, status.fault = "was started with another robot, model or example", True
        beat = Heartbeat(
            status.revision, status.problem, status.fault, newest_frame_ns, time.monotonic(), status.lost_id
        )
        if self._state.hear(status.node, beat):
            self._update()

    def _on_task(self, task: msg.TaskStatus) -> None:
        if task.episode_id == self._state.episode.id and self._state.episode.open:
            self._task = task
            if task.done:
                failed_demonstration = self.run.mode == "record" and not task.success
                self._state.end(Verdict.DROP if failed_demonstration else Verdict.KEEP)
                self._update()

    def _on_request(
        self, act: Callable[[], None], _: Trigger.Request, response: Trigger.Response
    ) -> Trigger.Response:
        try:
            act()
        except KemoError as error:
            response.message = str(error)
        else:
            response.success = True
            self._update()
        return response

    def _update(self) -> None:
        state = self._state
        state.instruction = str(self.get_parameter("instruction").value)
        state.update(time.monotonic())
        if (saved := state.saved()) != self._saved:  # first, so that no node is ever ahead of the file
            self._saved = saved
            write_note(self.options, "supervisor", saved)
        if (episode := state.episode) != self._published:
            self._published = episode
            over = episode.verdict and self._task.episode_id == episode.id
            self._episodes.publish(
                episode_msg(episode, self._task if over else msg.TaskStatus(), self.options.graph_id)
            )
            self.diagnose_if_changed()


NODE = Supervisor
