"""The graph's options. Each is a flag of its command, a launch argument and a node parameter."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, Field

from kemo_ros.data.hub import locate
from kemo_ros.errors import KemoError
from kemo_ros.files import expanded
from kemo_ros.policy.lerobot.checkpoint import locate_model
from kemo_ros.serving.address import server_url
from kemo_ros.settings import Settings, describe

Mode = Literal["rollout", "record", "replay"]
_Path = Annotated[Path, AfterValidator(lambda path: expanded(path).absolute())] | None
# A hub name is resolved once, here, and the nodes are given its folder.
_Dataset = Annotated[Path, AfterValidator(lambda path: locate(expanded(path)).absolute())] | None
_Model = Annotated[Path, AfterValidator(lambda path: locate_model(expanded(path)).absolute())] | None
_LIMIT = 2**31


class Options(Settings):
    mode: Mode = "rollout"
    robot: _Path = Field(None, description="robot file (default: the simulator)")
    model: _Model = Field(
        None, description="model folder or hub name (default in simulation: the shipped one)"
    )
    example: _Dataset = Field(
        None, description="a dataset whose episodes take turns as the demonstration that memory starts with"
    )
    engine: str = Field(
        "auto",
        description="auto (default), tensorrt, onnxruntime-cuda, torch-cuda, openvino or onnxruntime-cpu",
    )
    server: Annotated[str, AfterValidator(server_url)] | None = Field(
        None, description="address of kemo serve or an openpi server, which then runs the policy"
    )
    instruction: str = Field("", max_length=2000, description="what the robot is asked to do")
    task: str = Field("cover-blocks", description="simulated task (default: cover-blocks)")
    episodes: int | None = Field(
        None, gt=0, lt=_LIMIT, description="end after this many (default: 1 in simulation, else no end)"
    )
    seconds: float | None = Field(None, ge=0.1, description="end and keep an episode after this long")
    seed: int = Field(0, ge=0, lt=_LIMIT, description="first simulated scene, and the policy's noise")
    video: _Path = Field(None, description="write the cameras and keyframes to this new MP4 file")
    out: _Path = Field(None, description="record into this dataset, creating or resuming it")
    stages: str = Field(
        "",
        max_length=4000,
        description="score a real robot by key: the stages' names with commas, or a count",
    )
    report: _Path = Field(None, description="add the scores to this folder's report, creating or resuming it")
    speed: float | None = Field(
        None,
        gt=0,
        le=1,
        description="share of the velocity limits that the policy may use "
        "(default: 0.25 on a model's first run on a real robot, else 1)",
    )
    other_cameras: bool = Field(
        False, description="accept cameras other than those the model was trained with"
    )
    home_between: bool = Field(False, description="send the arms home after each demonstration")
    dataset: _Dataset = Field(None, description="a LeRobot dataset's folder or hub name")
    episode: int | None = Field(None, ge=0, lt=_LIMIT, description="play only this episode")
    detector: str = Field("auto", description="auto (default) calibrates itself; paper is the published one")
    no_vision: bool = Field(False, description="use the joints alone")
    real_time: bool = Field(False, description="play at the recorded rate, not as fast as possible")
    namespace: str = Field(
        "kemo", pattern=r"^/?[A-Za-z]\w*(/[A-Za-z]\w*)*$", description="ROS namespace (default: kemo)"
    )
    network: bool = Field(False, description="let ROS traffic leave this computer, unauthenticated")
    part: Literal["all", "robot", "gpu"] = Field(
        "all", description="span two computers: robot on the one with the arms, gpu on the other"
    )
    # Set by a launcher, never by users.
    scratch: _Path = None
    launcher_pid: int | None = None
    clock_offset_ns: int | None = None
    graph_id: str = ""
    setup: str = ""

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """An empty value stands for the default, as launch arguments have no other way to say so."""
        try:
            return cls.model_validate(
                {key: value for key, value in values.items() if value not in (None, "")}
            )
        except pydantic.ValidationError as error:
            raise KemoError(describe(error)) from error


_SHARED = ("namespace", "network")
_ROBOT = ("robot", "instruction", "task", "episodes", "seconds", "seed", "out")
NAMES: dict[Mode, tuple[str, ...]] = {
    "rollout": (
        *_ROBOT,
        "model",
        "server",
        "example",
        "engine",
        "speed",
        "other_cameras",
        "video",
        "stages",
        "report",
        "part",
        *_SHARED,
    ),
    "record": (*_ROBOT, "home_between", *_SHARED),
    "replay": ("dataset", "episode", "detector", "no_vision", "engine", "real_time", "video", *_SHARED),
}
