"""Every topic's name, type and delivery. Names are relative to the graph's namespace."""

from dataclasses import dataclass

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Empty

from kemo_ros import msg


@dataclass(frozen=True)
class Topic:
    name: str
    type: type
    depth: int
    latched: bool = False  # a late subscriber is sent the last `depth` messages
    reliable: bool = True

    @property
    def qos(self) -> QoSProfile:
        return QoSProfile(
            depth=self.depth,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if self.latched else DurabilityPolicy.VOLATILE,
            reliability=ReliabilityPolicy.RELIABLE if self.reliable else ReliabilityPolicy.BEST_EFFORT,
        )

    def newest(self) -> "Topic":
        """For a subscriber that wants only the present, and must never hold the publisher up."""
        return Topic(self.name, self.type, 1, reliable=False)


CLOCK = Topic("clock", Clock, 1)
JOINT_STATES = Topic("joint_states", JointState, 500)
LEADER_STATES = Topic("leader/joint_states", JointState, 10)
JOINT_COMMANDS = Topic("joint_commands", JointState, 500)
HELD_COMMAND = Topic("held_command", JointState, 1, latched=True)
EPISODE = Topic("episode", msg.Episode, 1, latched=True)
STATUS = Topic("status", msg.NodeStatus, 50)
SUPERVISOR_ALIVE = Topic("supervisor/alive", Empty, 1)
TASK = Topic("task", msg.TaskStatus, 1, latched=True)
SALIENCY = Topic("saliency", msg.Saliency, 300, latched=True)
EVENTS = Topic("events", msg.Event, 256, latched=True)
KEYFRAMES = Topic("keyframes", msg.Keyframe, 64, latched=True)
MEMORY = Topic("memory", msg.Memory, 1, latched=True)
ACTION_CHUNK = Topic("action_chunk", msg.ActionChunk, 1, latched=True)
CONTROL = Topic("control", msg.ControlStatus, 1, latched=True)
SAVED = Topic("saved", msg.Saved, 1, latched=True)
DIAGNOSTICS = Topic("/diagnostics", DiagnosticArray, 50)

SERVICES = ("start", "stop", "reset", "home", "estop", "save", "discard", "redo", "takeover")


def image_raw(camera: str) -> Topic:
    return Topic(f"cameras/{camera}/image_raw", Image, 30)


def image_policy(camera: str) -> Topic:
    return Topic(f"cameras/{camera}/image_policy", Image, 60)
