"""What a set of options means. The launcher and every node work it out in the same way."""

import functools
import re
from pathlib import Path
from typing import TYPE_CHECKING

from kemo_ros.control.supervision import Rules
from kemo_ros.errors import KemoError
from kemo_ros.nodes.options import Options
from kemo_ros.robot import Robot
from kemo_ros.runtime.bundle import Bundle, shipped_model

if TYPE_CHECKING:
    from kemo_ros.data.dataset import Dataset, Episode

# With no model: DINOv2's size, and thumbnails that VGA divides into cheaply.
_IMAGE_PX = {"replay": 224, "record": 160}


class Run:
    """Files are opened, and heavy libraries imported, only by the processes that ask for them."""

    def __init__(self, options: Options) -> None:
        self.options, self.mode = options, options.mode

    @functools.cached_property
    def robot(self) -> Robot:
        return Robot.load(self.options.robot)

    @functools.cached_property
    def bundle(self) -> Bundle:
        if not self.options.model and self.real:
            raise KemoError(f"the robot '{self.robot.name}' is real, so name the model to roll out")
        bundle = Bundle.load(self.options.model or shipped_model())
        bundle.check_fits(self.robot)
        if not self.options.other_cameras:
            bundle.check_cameras(self.robot)
        return bundle

    @functools.cached_property
    def dataset(self) -> "Dataset":
        from kemo_ros.data.dataset import Dataset

        if not self.options.dataset:
            raise KemoError("name the dataset to replay")
        return Dataset(self.options.dataset)

    @property
    def played(self) -> list["Episode"]:
        index = self.options.episode
        return self.dataset.episodes if index is None else [self.dataset.episode(index)]

    @property
    def real(self) -> bool:
        """Whether physical arms can move."""
        return self.mode != "replay" and not self.robot.simulated

    @property
    def recording(self) -> bool:
        return self.options.out is not None

    @property
    def rate_hz(self) -> float:
        return self.dataset.rate_hz if self.mode == "replay" else self.robot.step_rate_hz

    @property
    def image_px(self) -> int:
        return self.bundle.manifest.image_px if self.mode == "rollout" else _IMAGE_PX[self.mode]

    @functools.cached_property
    def cameras(self) -> tuple[str, ...]:
        """Those that the policy path reads, as named in topics."""
        if self.mode == "rollout":
            return self.bundle.manifest.cameras
        if self.mode == "record":
            return self.robot.camera_names
        keys = () if self.options.no_vision else self.dataset.cameras
        # A dataset's names may hold anything; a topic's may not.
        names = [re.sub(r"[^A-Za-z0-9]+", "_", key).strip("_") for key in keys]
        usable = len(set(names)) == len(names) and all(name[:1].isalpha() for name in names)
        return tuple(names if usable else (f"camera{index}" for index in range(len(names))))

    @functools.cached_property
    def joint_names(self) -> tuple[str, ...]:
        """Those that the policy path reads, in its order."""
        if self.mode == "replay":
            from kemo_ros.labelling.signals import signal_names

            return signal_names(self.dataset)
        return self.bundle.manifest.joints if self.mode == "rollout" else self.robot.joint_names

    @functools.cached_property
    def nodes(self) -> dict[str, str]:
        """Executables by node name, sources first."""
        if self.mode == "replay":
            names = ["replay", "event_detector", *["keyframe_memory"] * bool(self.cameras)]
        else:
            names = ["arms", *["leader"] * bool(self.robot.leaders)] if self.real else ["sim"]
            names += ["event_detector", *["keyframe_memory", "policy"] * (self.mode == "rollout")]
            names += ["controller", *["recorder"] * self.recording]
        names += [*["video"] * bool(self.options.video), "reporter", "supervisor"]
        cameras = {f"camera_{name}": "camera" for name in self.robot.camera_names} if self.real else {}
        return cameras | {name: name for name in names}

    @property
    def rules(self) -> Rules:
        options, replay = self.options, self.mode == "replay"
        return Rules(
            nodes=[name for name in self.nodes if name != "supervisor"],
            episodes=len(self.played) if replay else options.episodes or (None if self.real else 1),
            unattended=not self.real,
            demonstrating=self.mode == "record",
            recording=self.recording,
            can_take_over=self.mode == "rollout" and (not self.real or bool(self.robot.leaders)),
            home_between=options.home_between,
            seconds=options.seconds,
            # A replay waits for a busy node, however long it takes.
            silence_s=float("inf") if replay else 1.0,
        )

    @property
    def instruction(self) -> str:
        if self.options.instruction or self.mode == "replay":
            return self.options.instruction
        if not self.real:
            from kemo_ros.sim.task import find_task

            return find_task(self.options.task).instruction
        trained = self.bundle.manifest.provenance.get("instructions", []) if self.mode == "rollout" else []
        return str(trained[0]) if len(trained) == 1 else ""

    @property
    def first_run_marker(self) -> Path:
        from kemo_ros.control.first_run import marker_path

        assert self.options.robot
        return marker_path(self.options.robot, self.bundle.fingerprint)

    @property
    def speed(self) -> float:
        from kemo_ros.control.first_run import FIRST_RUN_SPEED

        untried = self.real and self.mode == "rollout" and not self.first_run_marker.exists()
        return self.options.speed or (FIRST_RUN_SPEED if untried else 1.0)
