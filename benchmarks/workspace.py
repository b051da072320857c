"""CPU time of one limiter tick on the shipped YAM rig: python benchmarks/workspace.py"""

import itertools
import time

import numpy as np

from kemo_ros.control.limiter import Limiter
from kemo_ros.resources import SHARE
from kemo_ros.robot import Robot
from kemo_ros.sim.arm import BASES_M, arm_joints

DT_S = 1 / 240
TICKS = 12_000


def poses(tools_m: np.ndarray) -> np.ndarray:
    """Both hands pointing down at (ticks, 2, 3) offsets from their own bases."""
    return np.array([np.ravel([[*arm_joints(0, BASES_M[0] + tool), 1] for tool in tick]) for tick in tools_m])


def circles(height_m: float) -> np.ndarray:
    angles = 4 * DT_S * np.arange(TICKS)
    tool_m = np.stack([0.33 + 0.1 * np.cos(angles), 0.1 * np.sin(angles), np.full(TICKS, height_m)], axis=1)
    return poses(np.stack([tool_m, tool_m], axis=1))


def main() -> None:
    robot = Robot.load(SHARE / "config" / "robots" / "yam.yaml")
    lower, upper = [[0.15, -0.45, -0.08], [0.15, -0.1, -0.08]], [[0.45, 0.1, 0.2], [0.45, 0.45, 0.2]]
    leaps = poses(np.random.default_rng(0).uniform(lower, upper, (TICKS // 120, 2, 3))).repeat(120, axis=0)
    cases = {
        "no workspace": (robot.model_copy(update={"workspace": None}), circles(0.15)),
        "in free space": (robot, circles(0.15)),
        "both hands gliding on the table": (robot, circles(0.0)),
        "leaping into the table and each other": (robot, leaps),
    }
    for name, (rig, targets) in cases.items():
        limiter, ticks_us = Limiter(rig, rig.home), []
        for before, target in itertools.pairwise(targets):
            start_ns = time.thread_time_ns()
            limiter.follow(before, target, DT_S)
            ticks_us.append((time.thread_time_ns() - start_ns) / 1000)
        print("{}: median {:.0f} us, p99 {:.0f} us".format(name, *np.percentile(ticks_us, [50, 99])))


if __name__ == "__main__":
    main()
