"""One moment of the graph, as it is to be drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from sensor_msgs.msg import Image

from kemo_ros import msg
from kemo_ros.control.episode import Phase


class Level(Enum):
    OK = auto()
    WARNING = auto()
    FAULT = auto()


@dataclass(frozen=True)
class Camera:
    name: str
    frame: bytes | None  # a serialised Image; most are never drawn, so none is decoded on arrival
    silent_s: float  # 0 while fresh


@dataclass(frozen=True)
class Candidate:
    time_s: float
    saliency: float
    reason: str
    visual_change: float  # NaN if no images were compared
    number: int | None  # of its keyframe; None if rejected


@dataclass(frozen=True)
class Slot:
    id: int
    candidate: Candidate | None  # None, like empty images, if its message has not come
    images: Sequence[Image]
    attention: float | None


@dataclass(frozen=True)
class Health:
    level: Level
    problem: str
    figures: Mapping[str, str]


@dataclass(frozen=True)
class View:
    namespace: str
    silent_s: float  # of the supervisor: 0 while it is heard, infinite if it never was
    episode: msg.Episode
    task: msg.TaskStatus
    cameras: Sequence[Camera]
    trace: Sequence[tuple[float, float]]  # seconds into the episode, and saliency
    candidates: Sequence[Candidate]
    bank: Sequence[Slot]  # with no memory node, the keyframes
    gate: float | None
    nodes: Mapping[str, Health]
    phrases: Sequence[str] = ()  # the events that the policy has named
    progress: float | None = None

    @property
    def live(self) -> bool:
        return not self.silent_s

    @property
    def time_s(self) -> float:
        return self.trace[-1][0] if self.trace else 0.0

    @property
    def recording(self) -> bool:
        return "recorder" in self.nodes

    @property
    def taken_over(self) -> bool:
        return self.episode.teleop and self.episode.phase == Phase.RUNNING and "policy" in self.nodes
