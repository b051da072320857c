"""The socket between a driver process and its clients: one JSON object a packet."""

import contextlib
import json
import os
import socket
import struct
from typing import Any

FORMAT_VERSION = 1
HANDLE = "yam_teaching_handle"
INSTALL_I2RT = "install i2rt from its source, and name its interpreter as `python` in the robot file"
_MAX_PACKET_BYTES = 2**17

Message = dict[str, Any]


def new_socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def address(channel: str) -> str:
    """An abstract name never goes stale, and has the same scope as the CAN interface."""
    return f"\0kemo_ros.yam.{channel}"


def same_user(connection: socket.socket) -> bool:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    return struct.unpack("iII", credentials)[1] == os.geteuid()


def send(connection: socket.socket, message: Message) -> bool:
    """Never blocks. False if the other side is not reading."""
    try:
        connection.send(json.dumps(message).encode(), socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
    except (BlockingIOError, ConnectionError):
        return False
    return True


def receive(connection: socket.socket) -> Message | None:
    """The next message of a readable socket, or None once the other side has gone."""
    # A reset is reported once, ahead of what the other side sent before it went.
    for _ in range(2):
        with contextlib.suppress(ConnectionResetError):
            packet = connection.recv(_MAX_PACKET_BYTES)
            return json.loads(packet) if packet else None
    return None
