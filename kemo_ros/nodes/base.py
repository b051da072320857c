"""What all nodes share: options, the episode, a heartbeat, diagnostics and an orderly end."""

import gc
import logging
import os
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.experimental import EventsExecutor
from rclpy.node import Node
from sensor_msgs.msg import JointState

from kemo_ros import msg
from kemo_ros.control.clock import SteadyClock
from kemo_ros.control.episode import Episode
from kemo_ros.nodes import topics
from kemo_ros.nodes.convert import episode_of, time_msg
from kemo_ros.nodes.options import Options
from kemo_ros.nodes.run import Run
from kemo_ros.nodes.scratch import has_run_before
from kemo_ros.nodes.topics import Topic
from kemo_ros.priority import drop_real_time_priority, take_real_time_priority

HEARTBEAT_S = 0.2
_DIAGNOSTICS_S = 1.0
_NEWLY_RESTARTED_S = 5.0
_ROS_PARAMETERS = {"use_sim_time", "start_type_description_service"}
_log = logging.getLogger(__name__)


def without_digits(problem: str) -> str:
    """Figures in a problem change all the time; that is no news."""
    return problem.translate(dict.fromkeys(b"0123456789"))


class KemoNode(Node):
    """Subclasses do their work in `configure`, so that its errors are reported like any other."""

    def __init__(self, name: str, signals: Sequence[int]) -> None:
        super().__init__(
            name, namespace="kemo", enable_rosout=False, automatically_declare_parameters_from_overrides=True
        )
        given = {name: parameter.value for name, parameter in self.get_parameters_by_prefix("").items()}
        self.options = Options.parse({name: given[name] for name in given.keys() - _ROS_PARAMETERS})
        self.run = Run(self.options)
        self.clock = SteadyClock(self.options.clock_offset_ns)
        self.signals = signals  # those received so far
        self.stopping = threading.Event()
        self.resources = ExitStack()  # closed once the threads have ended
        self.episode = Episode()
        self.counts: Counter[str] = Counter()  # reported as totals and as rates
        self.newest_frame_ns = 0
        self.priority = 0  # real-time if above 0; it rises along the way from leaders to followers
        self.linger_s = 0.0  # how long it keeps working after a signal
        self._settled = 0
        self.restarted = has_run_before(self.options, self.get_name())
        self._missed_revision, self._lost_id = -1, 0
        self._timers_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self._rates: dict[str, float] = {}
        self._diagnosed: str | None = None
        self._born_s = 0.0
        self._threads: list[threading.Thread] = []
        self._errors: list[BaseException] = []
        self._early: deque[tuple[Callable[[Any], None], Any]] = deque(maxlen=1000)
        self._reported = (time.monotonic(), self.counts.copy())

    def configure(self) -> None:
        """Open devices, warm engines, and create publishers and subscriptions."""

    def enter(self, episode: Episode, before: Episode) -> None:
        """Act on a new revision, and call `settle` once that is done."""
        self.settle(episode)

    def problem(self) -> str:
        """Why an episode should not start now."""
        return ""

    def is_fault(self) -> bool:
        """Whether the problem should also stop the arms."""
        return False

    def loses(self, episode: Episode) -> bool:
        """Whether its restart leaves this episode, as it finds it, impossible to finish."""
        return False

    def diagnosis(self) -> str:
        return self.problem()

    def figures(self) -> Mapping[str, object]:
        return {}

    def serve(self) -> None:
        executor = EventsExecutor()
        with self.resources:
            try:
                self._status = self.publisher(topics.STATUS)
                self._diagnostics = self.publisher(topics.DIAGNOSTICS)
                self.configure()
                self.subscribe(topics.EPISODE, self.on_episode)
                self.every(HEARTBEAT_S, self._on_heartbeat)
                self.every(_DIAGNOSTICS_S, self._measure)
                self._born_s = time.monotonic()
                executor.add_node(self)
                executor.spin_once(0)  # starts the timers' thread, which must be there to be given priority
                # A full collection would otherwise walk every imported module, for tens of milliseconds.
                gc.freeze()
                if self.priority:
                    take_real_time_priority(self.priority)
                for thread in self._threads:
                    thread.start()
                while not (self.stopping.is_set() or self.signals):
                    executor.spin_once(HEARTBEAT_S)
                end_s = time.monotonic() + self.linger_s
                while time.monotonic() < end_s:
                    executor.spin_once(HEARTBEAT_S)
            finally:
                self.stopping.set()
                for thread in self._threads:
                    if thread.is_alive():
                        thread.join()
                drop_real_time_priority()  # ending Python and DDS is a long computation
                executor.shutdown()
            if self._errors:
                raise self._errors[0]

    def publisher(self, topic: Topic) -> Any:
        return self.create_publisher(topic.type, topic.name, topic.qos)

    def every(self, period_s: float, callback: Callable[[], object]) -> None:
        """A timer on the node's own clock would stall when the computer's is set back."""
        self.create_timer(period_s, callback, clock=self._timers_clock)

    def subscribe(self, topic: Topic, callback: Callable[[Any], None]) -> None:
        """Joint states are delivered as bytes, for a JointWire."""
        self.create_subscription(topic.type, topic.name, callback, topic.qos, raw=topic.type is JointState)

    def subscribe_in_episode(self, topic: Topic, callback: Callable[[Any], None]) -> None:
        """Deliver only the present episode's messages. One that overtakes its episode waits for it."""
        self.subscribe(topic, lambda message: self._deliver(callback, message))

    def spawn(self, work: Callable[[], None], urgent: bool = True) -> None:
        """Run `work` in a thread, which must watch `stopping`. If it raises, so does the node.

        Long computations must not be `urgent`: at the node's priority they would starve the computer.
        """

        def guarded() -> None:
            try:
                if urgent and self.priority:
                    take_real_time_priority(self.priority, this_thread_only=True)
                work()
            except BaseException as error:  # noqa: BLE001 (raised again in the main thread)
                self.fail(error)

        self._threads.append(threading.Thread(target=guarded))

    def fail(self, error: BaseException) -> None:
        """End the node with this error, from any thread."""
        self._errors.append(error)
        self.stopping.set()

    @property
    def lost(self) -> bool:
        return 0 < self._lost_id == self.episode.id

    @property
    def unnoticed(self) -> bool:
        """Whether it was restarted so quickly that the supervisor has not stopped the arms for it."""
        return self._missed_revision == self.episode.revision

    def settle(self, episode: Episode) -> None:
        if episode.revision != self._settled:
            self._settled = episode.revision
            self.beat()

    def is_ours(self, message: msg.Episode) -> bool:
        return self.options.graph_id in ("", message.graph)

    def on_episode(self, message: msg.Episode) -> None:
        if self.is_ours(message) and (message.id, message.revision) >= (
            self.episode.id,
            self.episode.revision,
        ):
            self.take_episode(message)  # a late "running" must never undo a stop

    def take_episode(self, message: msg.Episode) -> None:
        before, episode = self.episode, episode_of(message)
        if self.restarted and not before.id:
            self._missed_revision = episode.revision if episode.moving else -1
            if self.loses(episode):
                self._lost_id = episode.id
                _log.warning("the open episode was lost with the %s node", self.get_name())
        self.episode = episode
        if (self.episode.id, self.episode.revision) != (before.id, before.revision):
            self.enter(self.episode, before)
        for _ in range(len(self._early)):
            self._deliver(*self._early.popleft())

    def _deliver(self, callback: Callable[[Any], None], message: Any) -> None:
        if message.episode_id == self.episode.id:
            callback(message)
        elif message.episode_id > self.episode.id:
            self._early.append((callback, message))

    def _on_heartbeat(self) -> None:
        if self.options.launcher_pid not in (None, os.getppid()):
            self.stopping.set()  # the launcher was killed
        self.beat()
        self.diagnose_if_changed()

    def diagnose_if_changed(self) -> None:
        """A problem may be over before the next report is due."""
        if without_digits(self.diagnosis()) != self._diagnosed:
            self._diagnose()

    def beat(self) -> None:
        """Tell the supervisor now, for news that should not wait for the next heartbeat."""
        status = msg.NodeStatus(node=self.get_name(), revision=self._settled, problem=self.problem())
        status.fault = bool(status.problem) and self.is_fault()
        if self.unnoticed:
            status.problem, status.fault = "was restarted", True
        status.lost_id, status.setup, status.pid = self._lost_id, self.options.setup, os.getpid()
        status.newest_frame = time_msg(self.newest_frame_ns)
        self._status.publish(status)

    def _measure(self) -> None:
        (then_s, earlier), now_s, counts = self._reported, time.monotonic(), self.counts.copy()
        self._reported = (now_s, counts)
        self._rates = {
            f"{name}_hz": round((total - earlier[name]) / (now_s - then_s), 1)
            for name, total in counts.items()
        }
        self._diagnose()

    def _diagnose(self) -> None:
        problem = self.diagnosis()
        self._diagnosed = without_digits(problem)
        if self.restarted and time.monotonic() - self._born_s < _NEWLY_RESTARTED_S:
            problem = "; ".join(filter(None, ("was restarted", problem)))
        trouble = DiagnosticStatus.ERROR if self.is_fault() else DiagnosticStatus.WARN
        status = DiagnosticStatus(
            level=trouble if problem else DiagnosticStatus.OK,
            name=self.get_fully_qualified_name(),
            message=problem or "ok",
            values=[
                KeyValue(key=key, value=str(value))
                for key, value in {**self.counts.copy(), **self._rates, **self.figures()}.items()
            ],
        )
        report = DiagnosticArray(status=[status])
        report.header.stamp = time_msg(time.time_ns())
        self._diagnostics.publish(report)
