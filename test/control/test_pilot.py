import time
from dataclasses import replace

import numpy as np
import pytest

from kemo_ros.control.chunk import Chunk
from kemo_ros.control.episode import Episode, Phase, Verdict
from kemo_ros.control.gate import Gate
from kemo_ros.control.pilot import Pilot
from kemo_ros.errors import KemoError
from kemo_ros.robot import Robot

ROBOT = Robot.load().model_copy(update={"driver": "hardware"})
HOME, DT_S, GRIPPER = ROBOT.home, 1 / 240, 6
WAITING = Episode(id=1)
RUNNING = replace(WAITING, phase=Phase.RUNNING, start_ns=1)


class Bench:
    """Perfect arms behind the gate, on a clock that we turn."""

    def __init__(self, monkeypatch, demonstrating):
        self.now_s = 100.0
        monkeypatch.setattr(time, "monotonic", lambda: self.now_s)
        monkeypatch.setattr(time, "time_ns", lambda: round((self.now_s + 1e6) * 1e9))
        self.pilot, self.gate = Pilot(ROBOT, demonstrating, speed=1.0), Gate(ROBOT)
        self.arms, self.leader, self.reading = HOME.copy(), None, True

    def run(self, episode, seconds):
        commands = []
        for _ in range(round(seconds / DT_S)):
            self.now_s += DT_S
            if self.reading:
                self.pilot.observe_joints(time.time_ns(), self.arms)
            if self.leader is not None:
                self.pilot.observe_leader(time.time_ns(), self.leader.copy())
            self.pilot.enter(episode)
            if command := self.pilot.tick():
                self.gate.admit(command[1], self.arms)
                self.arms = command[1]
                commands.append(self.arms)
        return np.array(commands)

    def plan(self, pose, episode_id=1):
        self.pilot.submit(episode_id, Chunk(self.now_s, 1 / 30, np.tile(pose, (24, 1))), ROBOT.joint_names)


def test_a_command_worked_out_early_is_the_one_due_at_its_deadline(monkeypatch):
    bench = Bench(monkeypatch, demonstrating=False)
    bench.run(RUNNING, 0.1)
    start_s, speed = bench.now_s, 0.1
    rows = HOME + np.outer(speed * np.arange(24) / 30, np.eye(14)[0])
    bench.pilot.submit(1, Chunk(start_s, 1 / 30, rows), ROBOT.joint_names)
    bench.run(RUNNING, 0.5)
    due_s = bench.now_s + DT_S
    bench.now_s = due_s - 0.001
    stamp_ns, command = bench.pilot.tick(0.001)
    assert stamp_ns / 1e9 - 1e6 == pytest.approx(due_s, abs=1e-6)
    assert command[0] - HOME[0] == pytest.approx(speed * (due_s - start_s), abs=1e-6)


def shifted(by, joint=0):
    return HOME + by * np.eye(14)[joint]


@pytest.fixture
def teleop(monkeypatch):
    return Bench(monkeypatch, demonstrating=True)


@pytest.fixture
def rollout(monkeypatch):
    return Bench(monkeypatch, demonstrating=False)


def test_nothing_is_commanded_until_asked(teleop):
    teleop.leader = shifted(1)
    teleop.plan(shifted(1))
    assert len(teleop.run(WAITING, 1)) == 0


def test_followers_ramp_slowly_to_a_distant_leader_then_track_it(teleop):
    teleop.leader, engaged = shifted(1.5), replace(WAITING, teleop=True)
    assert np.diff(teleop.run(engaged, 2)[:, 0]).max() / DT_S <= 0.45 + 1e-6
    assert not teleop.pilot.settled
    teleop.run(engaged, 2)
    assert teleop.pilot.settled
    teleop.leader = shifted(1.0)
    assert teleop.run(engaged, 0.35)[-1, 0] == pytest.approx(HOME[0] + 1.0, abs=1e-3)


def test_after_a_silent_leader_the_ramp_starts_again(teleop):
    teleop.leader, engaged = HOME, replace(RUNNING, teleop=True)
    teleop.run(engaged, 0.5)
    teleop.leader = None
    assert (teleop.run(engaged, 0.5) == HOME).all()
    teleop.leader = shifted(1.5)
    assert np.diff(teleop.run(engaged, 1)[:, 0]).max() / DT_S <= 0.45 + 1e-6


def test_a_takeover_copies_motion_from_where_the_arms_are_and_hands_back_smoothly(rollout):
    holding = shifted(-0.7, GRIPPER)
    rollout.run(RUNNING, 0.1)
    rollout.plan(holding)
    rollout.run(RUNNING, 0.6)
    rollout.leader, taken = shifted(1.2), replace(RUNNING, teleop=True)
    np.testing.assert_allclose(rollout.run(taken, 0.5) - holding, 0, atol=1e-6)
    rollout.leader[0] += 0.3
    rollout.plan(shifted(-1))  # ignored
    rollout.run(taken, 0.5)
    np.testing.assert_allclose(rollout.arms[[0, GRIPPER]], [HOME[0] + 0.3, 0.3], atol=1e-3)
    for trigger in (0.2, 0.9):  # squeezed past the gripper's opening, it takes hold
        rollout.leader[GRIPPER] = trigger
        assert rollout.run(taken, 0.5)[-1, GRIPPER] == pytest.approx(trigger, abs=1e-3)
    before = rollout.run(RUNNING, 0.1)
    rollout.plan(HOME)
    commands = np.concatenate([before, rollout.run(RUNNING, 0.7)])[:, 0]
    assert np.abs(np.diff(commands, 2)).max() <= 30 * DT_S**2 + 1e-7
    assert commands[-1] == pytest.approx(HOME[0], abs=1e-3)


@pytest.mark.parametrize("trouble", ["estop", "stop", "no readings"])
def test_it_brakes_and_holds(rollout, trouble):
    rollout.run(RUNNING, 0.1)
    rollout.plan(shifted(2))
    rollout.run(RUNNING, 0.2)
    rollout.reading = trouble != "no readings"
    episode = replace(
        RUNNING, phase={"estop": Phase.ESTOP, "stop": Phase.STOPPED}.get(trouble, Phase.RUNNING)
    )
    rollout.run(episode, 0.22)
    rollout.plan(shifted(2))
    held = rollout.arms
    rollout.run(episode, 1)
    assert held[0] > HOME[0] + 0.2
    assert (rollout.arms == held).all()


def test_another_episodes_chunk_is_ignored(rollout):
    rollout.run(RUNNING, 0.1)
    rollout.plan(shifted(1), episode_id=0)
    assert (rollout.run(RUNNING, 0.5) == HOME).all()


def test_arms_moved_by_hand_are_not_pulled_back(rollout):
    rollout.run(RUNNING, 0.1)
    rollout.arms = shifted(0.8)
    rollout.run(replace(RUNNING, phase=Phase.STOPPED), 0.2)
    assert (rollout.run(RUNNING, 0.2) == shifted(0.8)).all()


def test_going_home_is_slow_and_keeps_the_grip(rollout):
    rollout.arms = shifted(0.5) - 0.6 * np.eye(14)[GRIPPER]
    commands = rollout.run(replace(WAITING, phase=Phase.HOMING), 2)
    assert np.abs(np.diff(commands[:, 0])).max() / DT_S <= 0.45 + 1e-6
    np.testing.assert_allclose(commands[-1], shifted(-0.6, GRIPPER), atol=1e-3)
    assert rollout.pilot.settled


@pytest.mark.parametrize("measured", [shifted(0.5), HOME * np.nan])
def test_the_gate_refuses_a_jump(measured):
    with pytest.raises(KemoError, match="left_joint1 would jump"):
        Gate(ROBOT).admit(HOME, measured)


def test_the_gate_lets_nothing_creep_out_of_range():
    gate, reached = Gate(ROBOT), HOME

    def creep():
        nonlocal reached
        for by in np.arange(0, 3, 0.001):
            gate.admit(shifted(by), reached)
            reached = shifted(by)

    with pytest.raises(KemoError, match="left_joint1 would leave its range"):
        creep()
    assert reached[0] < 3.13 + 0.02


def test_a_joint_found_outside_its_range_walks_back(rollout):
    rollout.arms = HOME * (1 - np.eye(14)[1]) - 0.1 * np.eye(14)[1]
    assert rollout.run(replace(WAITING, phase=Phase.HOMING), 4)[-1, 1] == pytest.approx(HOME[1], abs=1e-3)


def test_a_gap_in_the_readings_neither_jerks_the_arms_nor_loosens_the_grip(rollout):
    rollout.run(RUNNING, 0.1)
    rollout.plan(shifted(-0.7, GRIPPER))
    rollout.run(RUNNING, 0.5)
    rollout.reading = False
    rollout.run(RUNNING, 0.3)
    rollout.reading, rollout.arms = True, shifted(-0.05) - 0.5 * np.eye(14)[GRIPPER]
    np.testing.assert_allclose(rollout.run(RUNNING, 0.1)[0, [0, GRIPPER]], [HOME[0] - 0.05, 0.3], atol=1e-3)


def test_a_controller_that_was_frozen_does_not_carry_on_moving(rollout):
    rollout.run(RUNNING, 0.1)
    rollout.plan(shifted(2))
    held = rollout.run(RUNNING, 0.2)[-1]
    rollout.now_s += 0.3
    assert (rollout.run(RUNNING, 0.3) == held).all()


def test_a_late_reading_does_not_interrupt_the_motion(rollout):
    rollout.run(RUNNING, 0.1)
    rollout.plan(shifted(1))
    rollout.run(RUNNING, 0.1)
    rollout.pilot.observe_joints(time.time_ns() - 10**9, HOME)
    rollout.reading = False
    rollout.run(RUNNING, DT_S)
    rollout.reading = True
    assert rollout.run(RUNNING, 0.6)[-1, 0] == pytest.approx(HOME[0] + 1, abs=1e-3)


def test_a_scene_that_ends_with_the_simulator_dead_is_not_waited_for():
    pilot = Pilot(Robot.load(), demonstrating=False, speed=1.0)
    pilot.enter(RUNNING)
    for step in range(9):
        pilot.observe_joints(pilot.clock.offset_ns + step * 10**7, HOME)
        pilot.tick()
        pilot.submit(1, Chunk(0, 1 / 30, np.tile(shifted(1), (24, 1))), ROBOT.joint_names)
    pilot.enter(stopped := replace(RUNNING, phase=Phase.STOPPED))
    assert not pilot.settled
    pilot.enter(replace(stopped, verdict=Verdict.DROP))
    assert pilot.settled
