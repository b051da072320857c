"""Writes each kept episode into a LeRobot dataset. It only listens."""

import logging
import math
import queue
from contextlib import suppress

from kemo_ros import msg
from kemo_ros.control.episode import Episode, Phase, Verdict
from kemo_ros.data.recording import Recording, Row, Take
from kemo_ros.errors import KemoError
from kemo_ros.nodes import topics
from kemo_ros.nodes.base import HEARTBEAT_S, KemoNode
from kemo_ros.nodes.streams import Steps
from kemo_ros.step import COMMANDS, JOINTS, Step

_log = logging.getLogger(__name__)


class Recorder(KemoNode):
    def configure(self) -> None:
        robot, seconds = self.run.robot, self.options.seconds
        if not self.options.out:
            raise KemoError("name the dataset to record into (out)")
        self._recording = self.resources.enter_context(Recording(self.options.out, robot))
        self.resources.callback(self._leave)
        if self._recording.episodes:
            _log.info("resuming after %d saved episodes", self._recording.episodes)
        self._max_frames = round(seconds * robot.step_rate_hz) if seconds else math.inf
        self.priority = 5 * self.run.real  # not for the encoders' threads, which start later
        self._take: Take | None = None
        self._trouble: KemoError | None = None  # with the open episode
        self._failure: KemoError | None = None  # to save
        # Saving has its own thread, so that heartbeats go on.
        self._ended: queue.Queue[tuple[Episode, Take]] = queue.Queue()
        self._saved = self.publisher(topics.SAVED)
        self._steps = Steps(
            self, self._on_step, robot.joint_names, robot.camera_names, topics.image_raw, commands=True
        )
        self.spawn(self._close_takes, urgent=False)

    def enter(self, episode: Episode, before: Episode) -> None:
        if episode.open and not (self._take or self.lost):
            self._take = self._recording.begin(episode.instruction)
        self._steps.enter(episode, before)
        if episode.verdict and self._take:
            self._ended.put((episode, self._take))
            self._take = self._trouble = None
        self._settle_if_saved()

    def loses(self, episode: Episode) -> bool:
        return bool(episode.start_ns) and episode.verdict != Verdict.DROP

    def problem(self) -> str:
        return str(self._failure or self._trouble or self._steps.problem())

    def is_fault(self) -> bool:
        """A silent camera is none: the episode goes on, and its drops are counted."""
        return bool(self._failure or self._trouble)

    def _on_step(self, step: Step) -> None:
        episode, take = self.episode, self._take
        if not take or episode.phase != Phase.RUNNING or self._trouble or take.frames >= self._max_frames:
            return
        row = Row(
            step.joints,
            step.samples[COMMANDS].value,
            step.images,
            step.samples[JOINTS].stamp_ns,
            [frame.stamp_ns for frame in step.frames],
            takeover=episode.teleop and self.run.mode == "rollout",
        )
        try:
            take.add(row)
        except KemoError as error:
            self._trouble = self._survive(error)

    def _close_takes(self) -> None:
        while not (self.stopping.is_set() and self._ended.empty()):
            with suppress(queue.Empty):
                episode, take = self._ended.get(timeout=HEARTBEAT_S)
                try:
                    self._close(episode, take)
                except KemoError as error:
                    self._failure = self._survive(error)
                self._ended.task_done()
                self._settle_if_saved()

    def _close(self, episode: Episode, take: Take) -> None:
        if episode.verdict != Verdict.KEEP:
            take.discard()
            return
        summary = take.save()
        saved = msg.Saved(
            episode_id=episode.id,
            index=summary.index,
            frames=summary.frames,
            dropped_frames=summary.dropped_frames,
            cameras=list(summary.cameras),
            rates_hz=[camera.rate_hz for camera in summary.cameras.values()],
            drops=[camera.dropped_frames for camera in summary.cameras.values()],
        )
        self._saved.publish(saved)

    def _settle_if_saved(self) -> None:
        if not self._ended.unfinished_tasks:
            self.settle(self.episode)

    def _survive(self, error: KemoError) -> KemoError:
        """With real arms the graph stays up, so that the user decides when they park."""
        if not self.run.real:
            raise error
        return error

    def _leave(self) -> None:
        if self._take:
            _log.warning("the open episode (%d frames) was not saved", self._take.frames)
        if self._failure:
            raise self._failure


NODE = Recorder
