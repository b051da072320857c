"""What every episode of a dataset has in common."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from kemo_ros.data.layout import ACTION, CAPTURE_TIME, IMAGE_PREFIX, STATE
from kemo_ros.errors import KemoError
from kemo_ros.robot import Robot
from kemo_ros.step import JOINTS

_INDICES = ("frame_index", "episode_index", "index", "task_index")


@dataclass(frozen=True)
class Schema:
    robot_type: str
    rate_hz: float
    joint_names: tuple[str, ...]
    action_names: tuple[str, ...]
    cameras: Mapping[str, tuple[int, int]]  # by name: width and height (px)
    joint_units: tuple[str, ...] | None = None
    identities: Mapping[str, str] = field(default_factory=dict)  # by camera name
    flags: tuple[str, ...] = ()  # extra columns of true or false
    capture_times: bool = False  # whether there is a CAPTURE_TIME column

    def __post_init__(self) -> None:
        if not 0 < self.rate_hz <= 1000:
            raise KemoError(f"the rate must be above 0 and at most 1000 Hz, not {self.rate_hz}")
        for name, (width_px, height_px) in self.cameras.items():
            if "/" in name or "\\" in name:
                raise KemoError(f"camera '{name}' names a folder, so it cannot hold a slash")
            if width_px % 2 or height_px % 2:
                raise KemoError(f"camera '{name}' is {width_px}x{height_px}; video needs even sizes")

    @classmethod
    def of(cls, robot: Robot, flags: tuple[str, ...] = (), capture_times: bool = False) -> Self:
        cameras = {camera.name: (camera.width_px, camera.height_px) for camera in robot.cameras}
        names, units = robot.joint_names, tuple(joint.unit for joint in robot.joints)
        return cls(
            robot.name,
            robot.step_rate_hz,
            names,
            names,
            cameras,
            units,
            robot.identities,
            flags,
            capture_times,
        )

    @classmethod
    def from_info(cls, info: dict[str, Any]) -> Self:
        """The schema in an info.json that we wrote."""
        features = info["features"]
        videos = {
            key.removeprefix(IMAGE_PREFIX): it for key, it in features.items() if it["dtype"] == "video"
        }
        return cls(
            info["robot_type"],
            info["fps"],
            tuple(features[STATE]["names"]),
            tuple(features[ACTION]["names"]),
            {name: (video["shape"][1], video["shape"][0]) for name, video in videos.items()},
            tuple(features[STATE].get("units", ())) or None,
            {name: video["identity"] for name, video in videos.items() if "identity" in video},
            tuple(key for key, feature in features.items() if feature["dtype"] == "bool"),
            CAPTURE_TIME in features,
        )

    @property
    def video_keys(self) -> list[str]:
        return [IMAGE_PREFIX + name for name in self.cameras]

    def features(self) -> dict[str, dict[str, Any]]:
        """The `features` of info.json. LeRobot keeps the entries we add, `units` and `identity`."""
        features = {
            STATE: _column("float32", self.joint_names),
            ACTION: _column("float32", self.action_names),
        }
        if self.joint_units:
            features[STATE]["units"] = self.joint_units
        features |= {flag: _column("bool") for flag in self.flags}
        if self.capture_times:
            features[CAPTURE_TIME] = _column("int64", (JOINTS, *self.cameras))
        features |= {"timestamp": _column("float32")} | {name: _column("int64") for name in _INDICES}
        for name, (width_px, height_px) in self.cameras.items():
            video = {"height": height_px, "width": width_px, "channels": 3, "codec": "h264"}
            video |= {"pix_fmt": "yuv420p", "is_depth_map": False, "fps": self.rate_hz}
            features[IMAGE_PREFIX + name] = {
                "dtype": "video",
                "shape": [height_px, width_px, 3],
                "names": ["height", "width", "channels"],
                "info": {f"video.{key}": value for key, value in video.items()} | {"has_audio": False},
            } | ({"identity": self.identities[name]} if name in self.identities else {})
        return features

    def differences(self, stored: Self) -> list[str]:
        """Why episodes of this schema cannot join a dataset of `stored`."""
        now, before = dict(self._facts()), dict(stored._facts())
        return [
            f"{fact}: {before[fact]} in the dataset, {value} now"
            for fact, value in now.items()
            if before.get(fact, value) != value
        ]

    def _facts(self) -> Iterator[tuple[str, str]]:
        yield "robot", self.robot_type
        yield "rate", f"{self.rate_hz:.10g} Hz"
        yield "joints", ", ".join(self.joint_names)
        yield (
            "actions",
            "the joints" if self.action_names == self.joint_names else ", ".join(self.action_names),
        )
        for index, name in enumerate(self.joint_names):
            yield f"unit of '{name}'", self.joint_units[index] if self.joint_units else "unknown"
        yield "cameras", ", ".join(self.cameras) or "none"
        for name, (width_px, height_px) in self.cameras.items():
            yield f"size of camera '{name}'", f"{width_px}x{height_px}"
            yield f"device of camera '{name}'", self.identities.get(name, "unknown")
        yield "extra columns", ", ".join([*self.flags, *[CAPTURE_TIME] * self.capture_times]) or "none"


def _column(dtype: str, names: tuple[str, ...] | None = None) -> dict[str, Any]:
    return {"dtype": dtype, "shape": [len(names) if names else 1], "names": names}
