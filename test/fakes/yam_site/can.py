"""As much of python-can as the probe uses, with a YAM's motors and handle on the bus."""

import time
from contextlib import AbstractContextManager
from types import SimpleNamespace as Message

from yam_bench import folder, open_arm


class CanError(Exception):
    pass


class Bus(AbstractContextManager):
    def __init__(self, interface, channel):
        self._arm, self._replies = open_arm(folder() / channel), []

    def __exit__(self, *_):
        pass

    def send(self, frame):
        if not self._arm.up or not self._arm.answering.any():
            raise CanError("Transmit buffer full")
        if frame.arbitration_id == 0x50E and frame.data == [0xFF, 0x02]:
            self._replies += [0x50F] * int(self._arm.handle)
        elif frame.arbitration_id == 0x7FF and frame.data[2] == 0x33:
            self._replies += [frame.data[0] + 16] * int(self._arm.answering[frame.data[0] - 1])
        else:
            raise AssertionError(f"{frame} is not a read")

    def recv(self, timeout):
        if self._arm.traffic:
            self._replies += [1, 17]
        if self._replies:
            return Message(arbitration_id=self._replies.pop(0))
        return time.sleep(timeout)
