"""JointState as bytes. It is sent hundreds of times a second, and as an object costs thrice the CPU."""

import struct
from collections.abc import Sequence

import numpy as np
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import JointState

from kemo_ros.errors import KemoError
from kemo_ros.robot import by_name
from kemo_ros.step import NS_PER_S

_LITTLE_ENDIAN_CDR = b"\0\1\0\0"
_HEAD = struct.Struct("<4siI")  # the encoding, then the stamp
_NO_VELOCITY_OR_EFFORT = bytes(8)


def _text(text: str) -> bytes:
    data = text.encode() + b"\0"
    return struct.pack("<I", len(data)) + data + bytes(-len(data) % 4)


class JointWire:
    """Writes and reads the positions of `names`. Others' messages may hold them in any order, among more."""

    def __init__(self, names: Sequence[str], sender: str = "") -> None:
        """A `sender` is written as the frame_id, and any other's messages are then refused."""
        self._names, self._sender = names, sender
        count = struct.pack("<I", len(names))
        middle = _text(sender) + count + b"".join(map(_text, names)) + count
        self._middle = middle + bytes(-len(middle) % 8)

    def write(self, stamp_ns: int, positions: np.ndarray) -> bytes:
        head = _HEAD.pack(_LITTLE_ENDIAN_CDR, *divmod(stamp_ns, NS_PER_S))
        return b"".join((head, self._middle, positions.astype("<f8").tobytes(), _NO_VELOCITY_OR_EFFORT))

    def read(self, data: bytes) -> tuple[int, np.ndarray]:
        """The stamp, and finite positions in the order of `names`."""
        encoding, sec, nanosec = _HEAD.unpack_from(data)
        if encoding[:2] == _LITTLE_ENDIAN_CDR[:2] and data.startswith(self._middle, _HEAD.size):
            positions = np.frombuffer(data, "<f8", len(self._names), _HEAD.size + len(self._middle))
        else:
            message = deserialize_message(data, JointState)
            if self._sender not in ("", message.header.frame_id):
                raise KemoError("it is not from this graph's controller")
            sec, nanosec = message.header.stamp.sec, message.header.stamp.nanosec
            positions = by_name(np.frombuffer(message.position), message.name, self._names)
        if not np.isfinite(positions).all():
            raise KemoError("a position is not finite")
        return sec * NS_PER_S + nanosec, positions
