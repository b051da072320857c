"""What a set of options means. The launcher and every node work it out in the same way."""

import functools
import re
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from kemo_ros.control.supervision import Rules
from kemo_ros.errors import KemoError
from kemo_ros.memory.method import MemoryChoice
from kemo_ros.nodes.options import Options
from kemo_ros.robot import Robot
from kemo_ros.runtime.bundle import DEFAULT_MEMORY, Bundle, shipped_model
from kemo_ros.runtime.fit import check_cameras, check_fits
from kemo_ros.serving.metadata import Metadata

if TYPE_CHECKING:
    from kemo_ros.data.dataset import Dataset, Episode
    from kemo_ros.events.pictures import Images
    from kemo_ros.runtime.keyframes import Keyframe

METADATA = "metadata.json"  # in the scratch folder
# With no model: DINOv2's size, and thumbnails that VGA divides into cheaply.
_IMAGE_PX = {"replay": 224, "record": 160}
# They share the log of keyframes, so they stay together.
_GPU_PART = ("event_detector", "keyframe_memory", "policy")


class Run:
    """Files are opened, and heavy libraries imported, only by the processes that ask for them."""

    def __init__(self, options: Options) -> None:
        self.options, self.mode = options, options.mode

    @functools.cached_property
    def robot(self) -> Robot:
        return Robot.load(self.options.robot)

    @functools.cached_property
    def bundle(self) -> Bundle:
        if not self.options.model and self.options.server:
            raise KemoError("this needs the served model's files, so name a copy of the model too")
        if not self.options.model and self.real:
            raise KemoError(f"the robot '{self.robot.name}' is real, so name the model to roll out")
        bundle = Bundle.load(self.options.model or shipped_model(), self.robot)
        bundle.check_fits(self.robot)
        if not self.options.other_cameras:
            bundle.check_cameras(self.robot)
        return bundle

    @functools.cached_property
    def metadata(self) -> Metadata:
        """The policy's. The launcher checks it once, so that the nodes agree on it and need not ask again."""
        options = self.options
        if options.scratch and (options.scratch / METADATA).exists():
            return Metadata.read(options.scratch / METADATA)
        return self._served(options.server) if options.server else Metadata.of_bundle(self.bundle)

    def _served(self, url: str) -> Metadata:
        from kemo_ros.serving.connection import Connection
        from kemo_ros.serving.stock import stock_metadata

        robot = self.robot
        with closing(Connection(url)) as connection:
            metadata = Metadata.parse(connection.get_server_metadata())
        if metadata:
            check_fits(url, metadata, robot)
            if not self.options.other_cameras:
                check_cameras(url, metadata, robot)
        else:
            metadata = stock_metadata(robot.joint_names, robot.camera_names, robot.step_rate_hz)
        metadata.detecting_copy(self.bundle if self.options.model else None)
        return metadata

    @property
    def stock(self) -> bool:
        """Whether a stock openpi server runs the policy."""
        return self.mode == "rollout" and not self.metadata.kemo_protocol

    @property
    def encoder_bundle(self) -> Bundle | None:
        """The bundle, if the detector sees through its encoder and this computer was given it."""
        sees = self.metadata.detector_sees and self.metadata.visual_filter == "encoder"
        return self.bundle if sees and (self.options.model or not self.options.server) else None

    @property
    def memory(self) -> MemoryChoice:
        return self.metadata.memory if self.mode == "rollout" else MemoryChoice(name=DEFAULT_MEMORY)

    @property
    def memory_node(self) -> bool:
        """Whether a rollout's keyframes are encoded in a process of their own."""
        return not self.options.server and self.metadata.shares_encoder

    @functools.cached_property
    def dataset(self) -> "Dataset":
        from kemo_ros.data.dataset import Dataset

        if not self.options.dataset:
            raise KemoError("name the dataset to replay")
        return Dataset(self.options.dataset)

    @functools.cached_property
    def _examples(self) -> "Dataset | None":
        if not self.options.example:
            return None
        from kemo_ros.data.dataset import Dataset
        from kemo_ros.labelling.example import check_examples

        if not self.metadata.remembers or self.memory.method().kinds():
            raise KemoError(f"the memory '{self.memory.name}' cannot take an example")
        dataset = Dataset(self.options.example)
        check_examples(dataset, self.joint_names, self.cameras, self.rate_hz)
        return dataset

    def first_step(self, index: int) -> int:
        """The id of an episode's step 0. Ids count on from the end of its example."""
        dataset = self._examples
        return dataset.episodes[index % len(dataset.episodes)].length if dataset else 0

    def load_examples(self) -> "Callable[[int], Sequence[Keyframe[Images]]]":
        """What gives the keyframes that an episode's memory starts with."""
        if not (dataset := self._examples):
            return lambda _: ()
        from kemo_ros.labelling.example import example_keyframes

        detection = self.metadata.detection(self.encoder_bundle, self.options.engine)
        given = (detection, self.memory.method(), self.cameras, self.image_px)
        loaded = [example_keyframes(dataset, it, *given) for it in dataset.episodes[: self.rules.episodes]]
        return lambda index: loaded[index % len(loaded)]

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
        return self.metadata.image_px if self.mode == "rollout" else _IMAGE_PX[self.mode]

    @functools.cached_property
    def cameras(self) -> tuple[str, ...]:
        """Those that the policy path reads, as named in topics."""
        if self.mode == "rollout":
            return self.metadata.cameras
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
        return self.metadata.joints if self.mode == "rollout" else self.robot.joint_names

    @functools.cached_property
    def nodes(self) -> dict[str, str]:
        """Executables by node name, sources first."""
        if self.mode == "replay":
            names = ["replay", "event_detector", *["keyframe_memory"] * bool(self.cameras)]
        else:
            names = ["arms", *["leader"] * bool(self.robot.leaders)] if self.real else ["sim"]
            names.append("event_detector")
            if self.mode == "rollout":
                names += [*["keyframe_memory"] * self.memory_node, "policy"]
            names += ["controller", *["recorder"] * self.recording]
        names += [*["video"] * bool(self.options.video), "reporter", "supervisor"]
        cameras = {f"camera_{name}": "camera" for name in self.robot.camera_names} if self.real else {}
        return cameras | {name: name for name in names}

    @property
    def own_nodes(self) -> dict[str, str]:
        """Those of this computer."""
        part = self.options.part
        return {
            name: executable
            for name, executable in self.nodes.items()
            if part in ("all", "gpu" if name in _GPU_PART else "robot")
        }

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
        return self.metadata.instruction if self.mode == "rollout" else ""

    @property
    def first_run_marker(self) -> Path:
        from kemo_ros.control.first_run import marker_path

        assert self.options.robot
        return marker_path(self.options.robot, self.metadata.model)

    @property
    def speed(self) -> float:
        from kemo_ros.control.first_run import FIRST_RUN_SPEED

        if self.options.part == "gpu":  # the marker, like the controller, is on the other computer
            return self.options.speed or 1.0
        # A stock server does not say which model it runs, so it is never known to have been tried.
        untried = self.real and self.mode == "rollout" and (self.stock or not self.first_run_marker.exists())
        return self.options.speed or (FIRST_RUN_SPEED if untried else 1.0)
