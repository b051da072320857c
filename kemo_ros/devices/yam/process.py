"""The process that keeps one arm powered, whatever happens to the program commanding it.

It ends only after parking, or when the motors have stopped.
"""

import gc
import json
import logging
import os
import select
import signal
import socket
import sys
import time
from collections import deque

import numpy as np

from kemo_ros.devices.yam import wire
from kemo_ros.devices.yam.motors import GRIPPER, Fault, Motors
from kemo_ros.devices.yam.wire import Message
from kemo_ros.priority import take_real_time_priority

_PERIOD_S = 0.002
# Above every node's: an arm sinks if its driver waits for a core.
_PRIORITY = 23
# Commands that arrive bunched may use this much saved time at once. Beyond it, the arm catches up gradually.
_BURST_S = 0.025
_CATCH_UP = 1.25
_PARK_SPEEDS = np.array([0.5] * 6 + [1.0])
_OBSTRUCTED_RAD = 0.3
_PARKED_RAD = 0.15
_SETTLE_S = 0.3
# Left within these openings, a linear gripper's turn can be told at the next start.
_PARK_OPENINGS = (0.15, 0.85)
_FOLDING_JOINTS = slice(1, 3)


class Driver:
    def __init__(self, config: Message, listener: socket.socket, motors: Motors) -> None:
        self._config, self._listener, self._motors = config, listener, motors
        self.clients: list[socket.socket] = []
        self._commander: socket.socket | None = None
        self._speeds = _CATCH_UP * np.array(config["max_velocity"])
        self._target = motors.position
        self._route: deque[np.ndarray] = deque()
        self._credit_s = self._still_s = 0.0
        self._parking = False

    def run(self, terminations: list[int]) -> None:
        """Serve until the arm can be released."""
        last_s = time.monotonic()
        while True:
            readable, _, _ = select.select([*self.clients, self._listener], [], [], _PERIOD_S)
            self._motors.poll()
            for connection in readable:
                self._accept() if connection is self._listener else self._serve(connection)
            if terminations:
                terminations.clear()
                if self._motors.floats:
                    return
                self._dismiss(self._commander, "its driver was told to end, and is parking", "start again")
                self._park([self._config["park"]])
            dt_s = time.monotonic() - last_s
            last_s += dt_s
            self._move(dt_s)
            if self._parking and self._parked(dt_s):
                return

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        if wire.same_user(connection):
            self.clients.append(connection)
        else:
            connection.close()

    def _serve(self, client: socket.socket) -> None:
        try:
            if message := wire.receive(client):
                self._handle(client, message)
            else:
                self._drop(client)
        except (ValueError, KeyError, TypeError) as error:  # no message may end this process
            self._dismiss(client, f"its driver was sent a bad message ({error})", "start again")

    def _handle(self, client: socket.socket, message: Message) -> None:
        match message["op"]:
            case "read":
                wire.send(client, self._state())
            case "attach":
                self._attach(client, message["config"])
            case "command" if client is self._commander and not self._parking:
                self._route = deque([_checked(message["position"], GRIPPER + 1)])
            case "hold" if client is self._commander and not self._parking:
                self._route.clear()
            case "park" if client is self._commander:
                self._park(message["route"])

    def _attach(self, client: socket.socket, config: Message) -> None:
        if self._commander:
            self._dismiss(client, "another program is commanding it", "end that program first")
        elif config != self._config:
            self._dismiss(
                client, "its driver is running with other settings", f"end it with `kill {os.getpid()}`"
            )
        else:
            self._commander, self._parking = client, False
            self._route.clear()
            wire.send(client, self._state() | {"gripper_limits": self._motors.gripper_limits})

    def _state(self) -> Message:
        motors = self._motors
        return {
            "stamp_ns": motors.stamp_ns,
            "age_s": motors.age_s,
            "position": motors.position.tolist(),
            "buttons": motors.buttons,
            "target": self._target.tolist(),
            "parking": self._parking,
            "commanded": self._commander is not None,
            "pid": os.getpid(),
        }

    def _dismiss(self, client: socket.socket | None, cause: str, next_step: str) -> None:
        if client:
            wire.send(client, {"fault": [cause, next_step]})
            self._drop(client)

    def _drop(self, client: socket.socket) -> None:
        self.clients.remove(client)
        client.close()
        if client is self._commander:
            self._commander = None
            # Killing the program stops a follower's parking too. A leader still waits to be laid down.
            self._parking &= self._motors.floats
            self._route.clear()

    def _park(self, route: list[list[float]]) -> None:
        if not self._motors.floats:
            # The grip loosens last, so that what it holds is not dropped on the way.
            opening = self._target[GRIPPER]
            poses = [self._target, *(np.append(_checked(pose, GRIPPER), opening) for pose in route)]
            poses.append(np.append(poses[-1][:GRIPPER], np.clip(opening, *_PARK_OPENINGS)))
            self._route = deque(poses)
        self._parking, self._still_s = True, 0.0

    def _move(self, dt_s: float) -> None:
        """Go along the route no faster than the joints may: i2rt has no rate limit of its own."""
        self._credit_s = min(self._credit_s + dt_s, 2 * _PERIOD_S if self._parking else _BURST_S)
        if not self._route:
            return
        speeds = np.minimum(_PARK_SPEEDS, self._speeds) if self._parking else self._speeds
        while self._route and self._credit_s > 0.0:
            step = self._route[0] - self._target
            need_s = float((np.abs(step) / speeds).max())
            arrives = need_s <= self._credit_s
            self._target = (
                self._route.popleft() if arrives else self._target + step * (self._credit_s / need_s)
            )
            self._credit_s = max(self._credit_s - need_s, 0.0)
        self._motors.command(self._target)

    def _parked(self, dt_s: float) -> bool:
        position = self._motors.position
        if self._motors.floats:  # it may be in someone's hand, so it waits to be laid down
            return bool(
                np.abs(position[:GRIPPER] - self._config["park"])[_FOLDING_JOINTS].max() < _PARKED_RAD
            )
        self._still_s = 0.0 if self._route else self._still_s + dt_s
        settled = self._still_s > _SETTLE_S
        lag_rad = np.abs(position - self._target)[:GRIPPER]
        if lag_rad.max() > (_PARKED_RAD if settled else _OBSTRUCTED_RAD):
            # Stop pushing against whatever it met.
            self._parking, self._route = False, deque()
            self._target = np.append(position[:GRIPPER], self._target[GRIPPER])
            self._motors.command(self._target)
            cause = f"joint {lag_rad.argmax() + 1} was held back while parking, so the arm is still powered"
            logging.getLogger(__name__).error(cause)  # unlike print, it survives a full disk
            if self._commander:
                wire.send(self._commander, {"fault": [cause, f"clear its way, then `kill {os.getpid()}`"]})
            return False
        return settled


def _checked(values: list[float], count: int) -> np.ndarray:
    array = np.array(values, dtype=float)
    if array.shape != (count,) or not np.isfinite(array).all():
        raise ValueError(f"{values} is not {count} finite numbers")
    return array


def _explain(error: Exception) -> list[str]:
    if isinstance(error, Fault):
        return list(error.args)
    if isinstance(error, ImportError):
        return [f"{sys.executable} cannot load i2rt ({error})", wire.INSTALL_I2RT]
    return [f"i2rt's driver failed ({error})", "run `kemo doctor`"]


def main(config: Message, listener: socket.socket) -> None:
    terminations: list[int] = []
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda number, _: terminations.append(number))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    clients: list[socket.socket] = []
    last: Message = {"released": True}
    try:
        motors = Motors(config)
        driver = Driver(config, listener, motors)
        clients = driver.clients
        gc.freeze()  # a full collection of i2rt's imports would stall the bus
        take_real_time_priority(_PRIORITY)  # now that i2rt's threads are there to be given it
        driver.run(terminations)
        motors.release()
    except Exception as error:  # noqa: BLE001  i2rt raises anything, and the client must hear of it
        last = {"fault": _explain(error)}
    while select.select([listener], [], [], 0)[0]:
        clients.append(listener.accept()[0])
    listener.close()
    for client in clients:
        wire.send(client, last)
    print(last, flush=True)


if __name__ == "__main__":
    try:
        main(json.loads(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])))
    finally:
        os._exit(0)  # after a failed start, i2rt's threads would go on sending torques
