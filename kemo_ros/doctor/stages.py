"""Times each stage between a camera and a joint command, alone, with the code that the nodes run."""

import itertools
import math
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from kemo_ros.control.chunk import Chunk
from kemo_ros.control.clock import ticks
from kemo_ros.control.controller import Controller
from kemo_ros.data.video import VideoWriter
from kemo_ros.images import fit_square
from kemo_ros.priority import take_real_time_priority
from kemo_ros.robot import Robot, by_name
from kemo_ros.runtime.bundle import Bundle
from kemo_ros.runtime.detection import Detection
from kemo_ros.runtime.keyframes import KeyframeFinder
from kemo_ros.runtime.policy import Observation, Policy, load_encoder, load_policy

_FRAMES = 16
_MIN_RUNS = 3
_SWAY_S = 4.0
_THUMBNAIL_PX = 160  # with no model


@dataclass(frozen=True)
class Timing:
    p50_ms: float
    p99_ms: float
    runs: int
    cores: float  # CPU time a second, at the rate at which the graph runs it


class Bench:
    """One method per stage. No device is opened: the footage and the motion are made up."""

    STAGES = ("resize", "recording", "events", "memory", "policy", "control", "wake")
    NEED_A_MODEL = ("events", "memory", "policy")

    def __init__(self, robot: Robot, bundle: Bundle | None, engine: str, duration_s: float) -> None:
        self._robot, self._model, self._engine, self._duration_s = robot, bundle, engine, duration_s
        self._rng = np.random.default_rng(0)
        self.engine_name = ""

    def resize(self) -> Timing:
        size_px = self._model.manifest.image_px if self._model else _THUMBNAIL_PX
        return self._time(lambda run: [fit_square(image, size_px) for image in self._raw(run)])

    def recording(self) -> Timing:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            writers = []
            for camera in self._robot.cameras:
                path, size_px = Path(folder) / f"{camera.name}.mp4", (camera.width_px, camera.height_px)
                writers.append(VideoWriter(path, self._robot.step_rate_hz, *size_px))
                stack.enter_context(closing(writers[-1]))
            return self._time(lambda run: list(map(VideoWriter.write, writers, self._raw(run))))

    def events(self) -> Timing:
        detection = Detection.of_bundle(self._bundle, load_encoder(self._bundle, self._engine))
        if detection.encoder:
            detection.encoder.warm(len(self._bundle.manifest.cameras))
        finder = KeyframeFinder(detection, self._bundle.manifest.memory.method(), self._seen)
        return self._time(lambda run: finder.push(self._joints(run), run))

    def memory(self) -> Timing:
        writer = self._policy.writer(self._seen)
        return self._time(lambda run: writer.add(run, run, self._joints(run)), rate_hz=1.0)

    def policy(self) -> Timing:
        policy, manifest = self._policy, self._bundle.manifest
        writer = policy.writer(self._seen)
        writer.add(0, 0, self._joints(0))
        instruction = next(iter(manifest.provenance.get("instructions", ())), "")

        def plan(run: int) -> None:
            observation = Observation(self._joints(run), self._seen(run), instruction)
            policy.plan(observation, writer.recall, self._rng)

        return self._time(plan, manifest.rate_hz / manifest.replan_steps)

    def control(self) -> Timing:
        robot, rate_hz = self._robot, self._robot.control_rate_hz
        controller = Controller(robot, robot.home, 0.0)
        rows = np.array([self._sway(step / robot.step_rate_hz) for step in range(robot.step_rate_hz)])

        def tick(run: int) -> None:
            controller.tick(run / rate_hz)
            if run % math.ceil(rate_hz / 3) == 0:
                controller.submit(Chunk(run / rate_hz, 1 / robot.step_rate_hz, rows), robot.joint_names)

        return self._time(tick, rate_hz)

    def wake(self) -> Timing:
        """How far each period of the control loop is from the one asked for."""
        rate_hz = self._robot.control_rate_hz

        def sleep() -> list[float]:
            take_real_time_priority(1, this_thread_only=True)
            count = max(_MIN_RUNS, round(self._duration_s * rate_hz)) + 2
            return [time.monotonic() for _ in itertools.islice(ticks(rate_hz, threading.Event()), count)]

        with ThreadPoolExecutor(1) as pool:
            errors_s = np.abs(np.diff(pool.submit(sleep).result()[1:]) - 1 / rate_hz)
        return _summary(errors_s, 0.0)

    def _time(self, work: Callable[[int], object], rate_hz: float | None = None) -> Timing:
        work(0)
        durations_s, cpu_s, end_s = [], time.process_time(), time.monotonic() + self._duration_s
        for run in _until(end_s):
            began_s = time.monotonic()
            work(run)
            durations_s.append(time.monotonic() - began_s)
        # Work that takes longer than its period simply runs less often.
        rate_hz = min(rate_hz or self._robot.step_rate_hz, len(durations_s) / sum(durations_s))
        return _summary(np.array(durations_s), (time.process_time() - cpu_s) / len(durations_s) * rate_hz)

    @property
    def _bundle(self) -> Bundle:
        assert self._model
        return self._model

    @cached_property
    def _policy(self) -> Policy:
        policy = load_policy(self._bundle, self._engine)
        self.engine_name = policy.engine_name
        return policy

    @cached_property
    def _footage(self) -> dict[str, list[np.ndarray]]:
        return {it.name: _panning(self._rng, it.width_px, it.height_px) for it in self._robot.cameras}

    @cached_property
    def _resized(self) -> list[list[np.ndarray]]:
        manifest = self._bundle.manifest
        return [
            [fit_square(self._footage[name][frame], manifest.image_px) for name in manifest.cameras]
            for frame in range(_FRAMES)
        ]

    def _raw(self, run: int) -> list[np.ndarray]:
        return [frames[run % _FRAMES] for frames in self._footage.values()]

    def _seen(self, run: int) -> list[np.ndarray]:
        return self._resized[run % _FRAMES]

    def _joints(self, step: int) -> np.ndarray:
        robot = self._robot
        return by_name(self._sway(step / robot.step_rate_hz), robot.joint_names, self._bundle.manifest.joints)

    def _sway(self, time_s: float) -> np.ndarray:
        """Out from home and back, with a rest at each end, so that the detector has events to weigh."""
        return self._home + self._reach * min(max(0.5 - math.cos(math.tau * time_s / _SWAY_S), 0.0), 1.0)

    @cached_property
    def _home(self) -> np.ndarray:
        return self._robot.home

    @cached_property
    def _reach(self) -> np.ndarray:
        return np.array([(it.lower + it.upper) / 2 - it.home for it in self._robot.joints])


def _until(end_s: float) -> Iterator[int]:
    return itertools.takewhile(lambda run: run <= _MIN_RUNS or time.monotonic() < end_s, itertools.count(1))


def _summary(durations_s: np.ndarray, cores: float) -> Timing:
    p50_ms, p99_ms = np.percentile(1000 * durations_s, (50, 99)).tolist()
    return Timing(p50_ms, p99_ms, len(durations_s), cores)


def _panning(rng: np.random.Generator, width_px: int, height_px: int) -> list[np.ndarray]:
    """A texture that slides to and fro, with a sensor's noise."""
    coarse = rng.integers(256, size=(height_px // 24 + 1, width_px // 24 + 1, 3), dtype=np.uint8)
    scene = cv2.resize(coarse, (width_px + _FRAMES, height_px), interpolation=cv2.INTER_CUBIC)
    shifts = (2 * abs(frame - _FRAMES // 2) for frame in range(_FRAMES))
    views = (scene[:, shift : shift + width_px] for shift in shifts)
    return [cv2.add(view, rng.integers(5, size=view.shape, dtype=np.uint8)) for view in views]
