"""A client's connection to an arm's driver process, which it starts if none is running."""

import errno
import json
import select
import socket
import subprocess
import threading
import time
from collections import Counter

import numpy as np

from kemo_ros.devices.interfaces import DeviceError, Reading
from kemo_ros.devices.yam import interpreter, wire
from kemo_ros.devices.yam.wire import Message
from kemo_ros.devices.yam.wiring import YamWiring
from kemo_ros.errors import FileError
from kemo_ros.files import cache_dir
from kemo_ros.robot import Robot

_START_S = 60.0
_READ_S = 0.02
SILENCE_S = 0.4  # the motors' own limit


def base_config(device: str, wiring: YamWiring, robot: Robot) -> Message:
    *arm, gripper = joints = robot.joints_of(wiring)
    if gripper.unit != "opening":
        raise DeviceError(
            device, f"its last joint, {gripper.name}, is the gripper", "give it `unit: opening`"
        )
    if missing := [joint.name for joint in arm if joint.park is None]:
        raise DeviceError(
            device, f"{missing[0]} has no `park`", "give each arm joint one; a folded YAM is at 0"
        )
    return {
        "format_version": wire.FORMAT_VERSION,
        "channel": wiring.channel,
        "park": [joint.park for joint in arm],
        "max_velocity": [joint.max_velocity for joint in joints],
    }


def observe(device: str, channel: str) -> Message | None:
    """The state of the driver on a channel, or None if there is none. It takes no control."""
    if (connection := _connect(device, channel)) is None:
        return None
    with connection:
        wire.send(connection, {"op": "read"})
        if not _readable(connection, 2.0):
            raise DeviceError(device, "its driver is starting or stuck", "try again in a minute")
        state = wire.receive(connection)
    return state if state and "position" in state else None


def _connect(device: str, channel: str) -> socket.socket | None:
    connection = wire.new_socket()
    if connection.connect_ex(wire.address(channel)):
        connection.close()
        return None
    if not wire.same_user(connection):
        connection.close()
        raise DeviceError(device, f"another user's driver has {channel}", "ask them to park the arm")
    return connection


def _readable(connection: socket.socket, timeout_s: float) -> bool:
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(1000 * timeout_s))


class Link:
    """Commands one driver. Dropping it leaves the arm as it is."""

    def __init__(self, device: str, wiring: YamWiring, config: Message) -> None:
        self.counters: Counter[str] = Counter()
        self.attached = True
        self._device = device
        self._log = cache_dir() / "yam" / f"{wiring.channel}.log"
        self._asked_s: float | None = None
        self._ending = DeviceError(device, "it is closed", "open it again")
        process = self._start(wiring, config)
        if (connection := _connect(device, wiring.channel)) is None:
            raise self._gone()
        self._connection = connection
        self.send({"op": "attach", "config": config})
        if not _readable(connection, _START_S):
            self.detach()
            if process:
                process.kill()
            raise DeviceError(
                device, f"its driver did not start in {_START_S:.0f} s", "switch the arm off and on"
            )
        self.state = self._receive()
        self.gripper_limits: list[float] = self.state["gripper_limits"]

    def _start(self, wiring: YamWiring, config: Message) -> subprocess.Popen | None:
        # Whoever binds the address starts the driver, and hands it the socket, so a bus never has two.
        with wire.new_socket() as listener:
            try:
                listener.bind(wire.address(wiring.channel))
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    return None
                raise
            listener.listen()
            try:
                self._log.parent.mkdir(parents=True, exist_ok=True)
                log = self._log.open("wb")
            except OSError as error:
                raise FileError(self._log, f"cannot be written: {error.strerror}") from error
            with log:
                arguments = ("process", json.dumps(config), str(listener.fileno()))
                process = interpreter.start(
                    self._device, wiring, *arguments, stdout=log, stderr=log, pass_fds=[listener.fileno()]
                )
        threading.Thread(target=process.wait, daemon=True).start()  # leaves no zombie
        return process

    def send(self, message: Message) -> None:
        if not self.attached:
            raise self._ending
        if not wire.send(self._connection, message):
            self.counters["unsent"] += 1  # the next read says why

    def read(self) -> Reading:
        if not self.attached:
            raise self._ending
        if self._asked_s is None:
            self._asked_s = time.monotonic()
            self.send({"op": "read"})
        silent_s = time.monotonic() - self._asked_s
        if _readable(self._connection, _READ_S):
            self.state, self._asked_s = self._receive(), None
            silent_s = self.state["age_s"]
        else:
            self.counters["late"] += 1
        if silent_s > SILENCE_S:
            raise self._end(
                DeviceError(self._device, f"no measurement for {silent_s:.1f} s", "run `kemo doctor`")
            )
        return Reading(self.state["stamp_ns"], np.array(self.state["position"]), tuple(self.state["buttons"]))

    def park(self, route: list[list[float]], wait_s: float) -> bool:
        """Have the driver follow the route and release the arm. Detaches, and says if it has in `wait_s`."""
        self.send({"op": "park", "route": route})
        try:
            while _readable(self._connection, wait_s):
                if "released" in self._receive(parking=True):
                    return True
            return False
        finally:
            self.detach()

    def detach(self) -> None:
        self.attached = False
        self._connection.close()

    def _receive(self, parking: bool = False) -> Message:
        message = wire.receive(self._connection)
        if message is None or ("released" in message and not parking):
            raise self._end(self._gone())
        if "fault" in message:
            raise self._end(DeviceError(self._device, *message["fault"]))
        return message

    def _gone(self) -> DeviceError:
        return DeviceError(self._device, "its driver process ended, so it has no power", f"see {self._log}")

    def _end(self, error: DeviceError) -> DeviceError:
        self.detach()
        self._ending = error
        return error
