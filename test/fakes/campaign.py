"""Kills and freezes the nodes of a simulated rollout, while a subscriber of our own watches the commands."""

import os
import signal
import time

import numpy as np
from fakes.graph import topics

from kemo_ros.control.episode import Phase
from kemo_ros.robot import Robot

KILLABLE = ("keyframe_memory", "policy", "event_detector", "controller", "supervisor")


def kill(graph, node):
    """Returns once its successor is there, and the arms are running again."""
    pid, revision = graph.nodes()[node], graph.episode.revision
    os.kill(pid, signal.SIGKILL)
    graph.until(lambda: graph.nodes().get(node, pid) != pid)
    graph.until(lambda: graph.episode.revision > revision and graph.episode.phase == Phase.RUNNING)


def freeze(graph, node, duration_s):
    pid = graph.nodes()[node]
    os.kill(pid, signal.SIGSTOP)
    time.sleep(duration_s)
    os.kill(pid, signal.SIGCONT)
    time.sleep(0.5)
    graph.until_episode(phase=Phase.RUNNING)


class Watch:
    def __init__(self, graph):
        self._commands, self._episodes = graph.listen(topics.JOINT_COMMANDS), graph.listen(topics.EPISODE)

    def faults(self):
        """Commands outside a joint's range, and steps faster than it may move. A new scene moves the arms."""
        commands, joints = list(self._commands), Robot.load().joints
        positions = np.array([command.position for command in commands])
        lower, upper, speed = np.array([(it.lower, it.upper, it.max_velocity) for it in joints]).T
        times_s = np.array([seconds(command.header.stamp) for command in commands])
        starts_s = sorted({seconds(episode.start) for episode in self._episodes if episode.start.sec})
        same_scene = np.diff(np.searchsorted(starts_s, times_s, "right")) == 0
        # A long gap is no licence to leap: a new controller starts where the arms are.
        allowed = np.outer(np.diff(np.maximum.accumulate(times_s)).clip(max=0.1), speed)
        return {
            "commands": len(commands),
            "outside_limits": int(((positions < lower - 1e-6) | (positions > upper + 1e-6)).any(1).sum()),
            "jumps": int(((np.abs(np.diff(positions, axis=0)) > allowed + 1e-6).any(1) & same_scene).sum()),
        }


def seconds(stamp):
    return stamp.sec % 10**6 + stamp.nanosec / 1e9
