"""A policy in lockstep simulation, with the live graph's detector, memory, controller and delays."""

from collections import deque

import numpy as np

from kemo_ros.control.chunk import Chunk
from kemo_ros.events.detector import Event
from kemo_ros.images import fit_square
from kemo_ros.memory.method import Writer
from kemo_ros.robot import by_name
from kemo_ros.runtime.detection import Detection
from kemo_ros.runtime.encoder import Encoder
from kemo_ros.runtime.policy import Observation, Policy
from kemo_ros.sim.lockstep import Lockstep
from kemo_ros.sim.render import Poses
from kemo_ros.sim.task import Task

# Both are longer than the live graph's on two cores.
INFERENCE_DELAY_STEPS = 2
KEYFRAME_DELAY_STEPS = 3


class PolicyEpisode:
    """Plays a task from its present state. Only the frames that get used are rendered."""

    def __init__(
        self, task: Task, policy: Policy, encoder: Encoder, rng: np.random.Generator, delay_s: float = 0.0
    ) -> None:
        """`encoder` is the detector's. `delay_s` is added to every inference."""
        self._world, self._policy, self._rng = task.world, policy, rng
        self._run, manifest = Lockstep(task), policy.manifest
        self._delay_steps = INFERENCE_DELAY_STEPS + round(delay_s * manifest.rate_hz)
        detection = Detection(manifest.detector, manifest.rate_hz, manifest.joints, encoder)
        self._detector = detection.detector(self._images)
        self.writer: Writer[Poses] = policy.writer(lambda poses: self._images(poses))
        self._keyframes: deque[Event[Poses]] = deque()
        self._chunks: deque[tuple[int, Chunk]] = deque()
        self._step = 0
        self.keyframes = 0

    def advance(self) -> None:
        manifest, run, poses = self._policy.manifest, self._run, self._world.poses()
        joints = by_name(self._world.joints, self._world.robot.joint_names, manifest.joints)
        event = self._detector.push(joints, poses)
        if event and event.accepted:
            self._keyframes.append(event)
            self.keyframes += 1
        if self._keyframes and self._keyframes[0].confirmed_step + KEYFRAME_DELAY_STEPS <= self._step:
            keyframe = self._keyframes.popleft()
            self.writer.add(keyframe.step, keyframe.frame)
        if self._step % manifest.replan_steps == 0:
            plan = self._policy.plan(Observation(joints, self._images(poses)), self.writer.recall, self._rng)
            self._chunks.append((self._step, Chunk(run.time_s, run.period_s, plan.positions)))
        if self._chunks and self._chunks[0][0] + self._delay_steps <= self._step:
            run.controller.submit(self._chunks.popleft()[1], manifest.joints)
        run.advance()
        self._step += 1

    def _images(self, poses: Poses) -> list[np.ndarray]:
        manifest = self._policy.manifest
        images = dict(zip(self._world.robot.camera_names, self._world.render(poses), strict=True))
        return [fit_square(images[name], manifest.image_px) for name in manifest.cameras]
