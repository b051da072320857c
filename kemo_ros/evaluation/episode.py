"""A policy in lockstep simulation, with the live graph's detector, memory, planner, controller and delays."""

from collections import deque

import numpy as np

from kemo_ros.control.chunk import Chunk
from kemo_ros.control.planner import Planner, Request, following_tolerance
from kemo_ros.images import fit_square
from kemo_ros.memory.method import Writer
from kemo_ros.robot import by_name
from kemo_ros.runtime.detection import Detection
from kemo_ros.runtime.encoder import Encoder
from kemo_ros.runtime.keyframes import Keyframe, KeyframeFinder, heard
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
        self,
        task: Task,
        policy: Policy,
        encoder: Encoder | None,
        rng: np.random.Generator,
        delay_s: float = 0.0,
    ) -> None:
        """`encoder` is the detector's. `delay_s` is added to every inference."""
        self._task, self._world, self._policy, self._rng = task, task.world, policy, rng
        self.run, manifest = Lockstep(task), policy.manifest
        self._delay_steps = INFERENCE_DELAY_STEPS + round(delay_s * manifest.rate_hz)
        self._method = method = manifest.memory.method()
        encoder = encoder if method.takes_keyframes else None
        detection = Detection(manifest.detector, manifest.rate_hz, manifest.joints, encoder)
        self._finder = KeyframeFinder(detection, method, self._images)
        self._listener = method.listener(manifest.rate_hz)
        self.writer: Writer[Poses] = policy.writer(self._images)
        tolerance = following_tolerance(task.world.robot, manifest.joints)
        self.planner = Planner(manifest.rate_hz, manifest.replan_steps, tolerance)
        self._keyframes: deque[tuple[int, Keyframe[Poses]]] = deque()  # each with the step it arrives at
        self._inference: tuple[Request, np.ndarray] | None = None
        self._step = 0
        self.keyframes = 0

    def advance(self) -> None:
        poses, joints = self._world.poses(), self._ordered(self._world.joints)
        self._send(self._finder.push(joints, poses)[1], KEYFRAME_DELAY_STEPS)
        if self._method.takes_actions:
            self._finder.commanded(self._ordered(self.run.controller.command))
        while self._keyframes and self._keyframes[0][0] <= self._step:
            self._keyframes.popleft()[1].write_to(self.writer)
        if self.run.interrupted:  # as when an operator has taken over
            self.planner.reset()
        self._deliver_plan()
        if not self.run.interrupted and (request := self.planner.ask(self._step, joints)):
            observation = Observation(
                joints, self._images(poses), self._task.instruction, request.leftover, request.delay_steps
            )
            plan = self._policy.plan(observation, self.writer.recall, self._rng)
            self._inference = request, plan.positions
            due = heard(self._listener, Keyframe(self._step, poses, joints), plan.events)
            self._send(due, self._delay_steps + KEYFRAME_DELAY_STEPS)
        self.run.advance()
        self._step += 1

    def _ordered(self, values: np.ndarray) -> np.ndarray:
        return by_name(values, self._world.robot.joint_names, self._policy.manifest.joints)

    def _send(self, keyframes: list[Keyframe[Poses]], delay_steps: int) -> None:
        for keyframe in keyframes:
            self._keyframes.append((self._step + delay_steps, keyframe))
            self.keyframes += not keyframe.sampled

    def _deliver_plan(self) -> None:
        if not self._inference or self._step < self._inference[0].step + self._delay_steps:
            return
        chunk, self._inference = self.planner.answer(*self._inference, self._step), None
        if chunk:
            run = self.run
            start_s = run.time_s + (chunk.start_s - self._step) * run.period_s
            run.controller.submit(Chunk(start_s, run.period_s, chunk.positions), self._policy.manifest.joints)

    def _images(self, poses: Poses) -> list[np.ndarray]:
        manifest = self._policy.manifest
        images = dict(zip(self._world.robot.camera_names, self._world.render(poses), strict=True))
        return [fit_square(images[name], manifest.image_px) for name in manifest.cameras]
