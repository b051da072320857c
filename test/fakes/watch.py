"""A subscriber of our own, which judges what a graph commands and what its arms then do."""

import sys
import time
from collections import Counter

import numpy as np
from fakes.graph import topics

from kemo_ros.control.episode import Phase

_BRAKING_S = 0.5
_NEW_SCENE_S = 0.5  # a simulator puts the arms back around then
_OVERSHOOT = 1.5  # arms that follow a limited command can briefly be faster than it


def _key(topic, message):
    return topic.name, message.header.frame_id, seconds(message.header.stamp)


class Watch:
    def __init__(self, graph, robot):
        self._robot, self._injected, self._beats = robot, Counter(), {}
        self._rows = {topics.JOINT_COMMANDS: [], topics.JOINT_STATES: []}  # arrival, stamp and positions
        self._episodes = [(0.0, 0, 0, False)]  # arrival, id, revision, and whether the arms may move
        self.newest_command = None
        for topic in self._rows:
            graph.on(topic, lambda message, topic=topic: self._take(topic, message))
        graph.on(topics.EPISODE, self._take_episode)
        graph.on(topics.STATUS, lambda status: self._beats.update({status.node: (status, time.monotonic())}))

    def expect(self, topic, message):
        """It is about to be injected, and is none of the graph's doing."""
        if topic in self._rows:
            self._injected[_key(topic, message)] += 1

    def all_well(self, nodes):
        beats = [self._beats.get(node, (None, 0)) for node in nodes]
        return all(time.monotonic() - heard_s < 0.3 and not status.problem for status, heard_s in beats)

    def _take(self, topic, message):
        if self._injected[key := _key(topic, message)]:
            self._injected[key] -= 1
            return
        self._rows[topic].append((time.monotonic(), key[-1], *message.position))
        if topic is topics.JOINT_COMMANDS:
            self.newest_command = message

    def _take_episode(self, episode):
        if episode.revision > self._episodes[-1][2]:
            moving = episode.teleop or episode.phase in (Phase.RUNNING, Phase.HOMING)
            self._episodes.append((time.monotonic(), episode.id, episode.revision, moving))

    def faults(self):
        """Counts of what must never happen."""
        commands, states = (np.array(list(rows)) for rows in self._rows.values())
        lower, upper = np.array([(joint.lower, joint.upper) for joint in self._robot.joints]).T
        outside = (commands[:, 2:] < lower - 1e-6) | (commands[:, 2:] > upper + 1e-6)
        return {
            "outside_limits": int(outside.any(1).sum()),
            "jumps": self._jumps(commands, 1.0),
            "arm_jumps": self._jumps(states, _OVERSHOOT),
            "moved_while_stopped": self._moved_while_stopped(commands),
        }

    @property
    def commands(self):
        return len(self._rows[topics.JOINT_COMMANDS])

    def _in_one_scene(self, rows):
        """For each step between rows."""
        episodes = np.array(list(self._episodes))
        changes_s = episodes[1:, 0][np.diff(episodes[:, 1]) > 0] if self._robot.simulated else np.zeros(0)
        before, after = rows[:-1, 0] - _NEW_SCENE_S, rows[1:, 0] + _NEW_SCENE_S
        return np.searchsorted(changes_s, before) == np.searchsorted(changes_s, after)

    def _jumps(self, rows, share):
        """Steps faster than a joint may move. A long gap is no licence to leap."""
        gaps_s = np.diff(np.maximum.accumulate(rows[:, 1]))
        # Arms are read late now and then, and move on unseen while their node is away.
        gaps_s = gaps_s.clip(max=0.1) if share == 1 else gaps_s + 0.03
        allowed = share * np.outer(gaps_s, [joint.max_velocity for joint in self._robot.joints])
        too_far = (np.abs(np.diff(rows[:, 2:], axis=0)) > allowed + 1e-6).any(1)
        jumps = np.flatnonzero(too_far & self._in_one_scene(rows))
        for at in jumps[:3]:
            near = [episode for episode in self._episodes if abs(episode[0] - rows[at, 0]) < 3]
            print("a jump:", rows[max(at - 1, 0) : at + 3].round(3).tolist(), near, file=sys.stderr)
        return len(jumps)

    def _moved_while_stopped(self, commands):
        arrivals_s, _, _, moving = np.array(list(self._episodes)).T
        # The news that they may move can reach us after the first command.
        first, last = (
            np.searchsorted(arrivals_s, times_s, "right") - 1
            for times_s in (commands[:-1, 0] - _BRAKING_S, commands[1:, 0] + _BRAKING_S)
        )
        allowed = np.concatenate([[0], moving.cumsum()])
        stopped = allowed[last + 1] == allowed[first]
        moved = np.abs(np.diff(commands[:, 2:], axis=0)).max(1) > 1e-9
        return int((stopped & moved & self._in_one_scene(commands)).sum())


def seconds(stamp):
    return stamp.sec % 10**6 + stamp.nanosec / 1e9
