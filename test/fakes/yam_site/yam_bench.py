"""The physical side of a stand-in YAM: a record in a file, shared by the test and the driver process."""

import os
from pathlib import Path

import numpy as np

ARM = np.dtype(
    [
        ("position", "f8", 7),  # the seventh is the gripper motor's angle: `stroke` closed, 0 open
        ("stroke", "f8"),
        ("turns", "f8"),  # whole turns that the gripper motor forgot when it was switched off
        ("handle", "i8"),  # 1 on a leader
        ("trigger", "f8"),  # 0 released, 1 squeezed
        ("buttons", "i8", 2),
        # Set these to make trouble.
        ("answering", "i8", 7),
        ("up", "i8"),
        ("bitrate", "i8"),
        ("traffic", "i8"),  # another program is on the bus
        ("overheated", "i8"),  # a motor's id
        ("stalled", "i8"),  # i2rt's second thread dies, leaving `running` set
        ("stuck", "i8", 7),
        # What the motors were sent.
        ("frame_s", "f8"),  # when last, in monotonic time
        ("target", "f8", 7),
        ("kp", "f8", 7),
        ("kd", "f8", 7),
        ("force_n", "f8"),
        ("travelled", "f8", 7),
        ("enables", "i8"),
    ]
)


def folder():
    return Path(os.environ["YAM_BENCH"])


def open_arm(path):
    if not path.exists():
        raise OSError(19, "No such device")
    return np.memmap(path, ARM, "r+", shape=(1,)).view(np.recarray)[0]
