"""Runs the detector on every step, and publishes its candidates and keyframes."""

from kemo_ros import msg
from kemo_ros.control.episode import Episode
from kemo_ros.events.detector import Event
from kemo_ros.events.uncalibrated import settings_for
from kemo_ros.nodes import topics
from kemo_ros.nodes.base import KemoNode
from kemo_ros.nodes.convert import keyframe_msg, time_msg
from kemo_ros.nodes.keyframe_log import KeyframePublisher
from kemo_ros.nodes.run import Run
from kemo_ros.nodes.streams import Steps
from kemo_ros.runtime.detection import Detection
from kemo_ros.runtime.keyframes import Keyframe, KeyframeFinder
from kemo_ros.step import COMMANDS, Step


def _detection(run: Run) -> Detection:
    options = run.options
    if run.mode == "rollout":
        return run.metadata.detection(run.encoder_bundle, options.engine)
    if run.mode == "record":
        # Motion alone: the cores belong to the cameras and the recorder.
        return Detection(settings_for(run.robot), run.rate_hz, run.joint_names, None)
    from kemo_ros.labelling.detection import dataset_detection

    return dataset_detection(run.dataset, options.detector, not options.no_vision, options.engine)


class EventDetectorNode(KemoNode):
    def configure(self) -> None:
        self._detection = _detection(self.run)
        rollout = self.run.mode == "rollout"
        self._cameras = self.run.cameras if rollout or self._detection.encoder else ()
        self._method = self.run.memory.method() if self._cameras else None
        if self._detection.encoder:
            self._detection.encoder.warm(len(self._cameras))
        self._clear()
        self._saliency = self.publisher(topics.SALIENCY)
        self._events = self.publisher(topics.EVENTS)
        self._keyframes = KeyframePublisher(self)
        commands = bool(self._method and self._method.takes_actions)
        self._steps = Steps(self, self._on_step, self.run.joint_names, self._cameras, commands=commands)

    def enter(self, episode: Episode, before: Episode) -> None:
        if episode.id != before.id:
            self._clear()
        self._steps.enter(episode, before)
        self.settle(episode)

    def problem(self) -> str:
        return self._steps.problem()

    def _clear(self) -> None:
        self._finder: KeyframeFinder[Step] = KeyframeFinder(
            self._detection, self._method, lambda step: step.images
        )
        self._first_step = -1
        self._candidates = self._offered = 0

    def _on_step(self, step: Step) -> None:
        if self._first_step < 0:  # after a restart, this is not step 0
            self._finder.steps = self._first_step = self.run.first_step(self.episode.index) + step.index
        event, keyframes = self._finder.push(step.joints, step)
        if command := step.samples.get(COMMANDS):
            self._finder.commanded(command.value)
        for keyframe in keyframes:
            self._keyframes.publish(keyframe_msg(self.episode.id, keyframe, self._cameras))
        self._offered += len(keyframes)
        if event:
            self._publish(event)
        saliency = msg.Saliency(
            episode_id=self.episode.id, step=step.index, candidates=self._candidates, keyframes=self._offered
        )
        saliency.header.stamp, saliency.saliency = (
            time_msg(step.stamp_ns),
            float(self._finder.detector.saliency),
        )
        self._saliency.publish(saliency)

    def _publish(self, event: Event[Keyframe[Step]]) -> None:
        message = msg.Event(
            episode_id=self.episode.id,
            step=self._first_step + event.step,
            confirmed_step=self._first_step + event.confirmed_step,
            saliency=float(event.saliency),
            visual_change=float(event.visual_change),
            accepted=bool(event.accepted),
            reason=event.reason,
        )
        message.header.stamp = time_msg(event.frame.frame.stamp_ns)
        self._events.publish(message)
        self._candidates += 1


NODE = EventDetectorNode
