"""Runs the detector on every step, and publishes its candidates and keyframes."""

from kemo_ros import msg
from kemo_ros.control.episode import Episode
from kemo_ros.events.detector import Event
from kemo_ros.events.uncalibrated import settings_for
from kemo_ros.nodes import topics
from kemo_ros.nodes.base import KemoNode
from kemo_ros.nodes.convert import image_msg, time_msg
from kemo_ros.nodes.run import Run
from kemo_ros.nodes.streams import Steps
from kemo_ros.runtime.detection import Detection
from kemo_ros.runtime.policy import load_encoder
from kemo_ros.step import Step


def _detection(run: Run) -> Detection:
    options = run.options
    if run.mode == "rollout":
        return Detection.of_bundle(run.bundle, load_encoder(run.bundle, options.engine))
    if run.mode == "record":
        # Motion alone: the cores belong to the cameras and the recorder.
        return Detection(settings_for(run.robot), run.rate_hz, run.joint_names, None)
    from kemo_ros.labelling.detection import dataset_detection

    return dataset_detection(run.dataset, options.detector, not options.no_vision, options.engine)


class EventDetectorNode(KemoNode):
    def configure(self) -> None:
        self._detection = _detection(self.run)
        self._cameras = self.run.cameras if self._detection.encoder else ()
        if self._detection.encoder:
            self._detection.encoder.warm(len(self._cameras))
        self._clear()
        self._saliency = self.publisher(topics.SALIENCY)
        self._events = self.publisher(topics.EVENTS)
        self._keyframes = self.publisher(topics.KEYFRAMES)
        self._steps = Steps(self, self._on_step, self.run.joint_names, self._cameras)

    def enter(self, episode: Episode, before: Episode) -> None:
        if episode.id != before.id:
            self._clear()
        self._steps.enter(episode, before)
        self.settle(episode)

    def problem(self) -> str:
        return self._steps.problem()

    def _clear(self) -> None:
        self._detector = self._detection.detector(lambda step: step.images)
        self._candidates = 0

    def _on_step(self, step: Step) -> None:
        if event := self._detector.push(step.joints, step):
            self._publish(event)
        saliency = msg.Saliency(episode_id=self.episode.id, step=step.index, candidates=self._candidates)
        saliency.header.stamp, saliency.saliency = time_msg(step.stamp_ns), float(self._detector.saliency)
        self._saliency.publish(saliency)

    def _publish(self, event: Event[Step]) -> None:
        step = event.frame
        message = msg.Event(
            episode_id=self.episode.id,
            step=event.step,
            confirmed_step=event.confirmed_step,
            saliency=float(event.saliency),
            visual_change=float(event.visual_change),
            accepted=bool(event.accepted),
            reason=event.reason,
        )
        message.header.stamp = time_msg(step.stamp_ns)
        if event.accepted:
            frames = zip(self._cameras, step.frames, strict=True)
            images = [image_msg(frame.stamp_ns, camera, frame.value) for camera, frame in frames]
            self._keyframes.publish(
                msg.Keyframe(header=message.header, episode_id=self.episode.id, id=event.step, images=images)
            )
        self._events.publish(message)
        self._candidates += 1


NODE = EventDetectorNode
