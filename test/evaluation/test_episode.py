import numpy as np

from kemo_ros.evaluation.episode import PolicyEpisode
from kemo_ros.robot import Robot, is_gripper
from kemo_ros.runtime.bundle import Bundle, shipped_model
from kemo_ros.runtime.policy import load_policy
from kemo_ros.sim.task import VALIDATION, find_task


def test_300_ms_of_inference_neither_pauses_nor_jerks_the_arms():
    robot, policy = Robot.load(), load_policy(Bundle.load(shipped_model()), "onnxruntime-cpu")
    task = find_task("cover-blocks")(robot)
    episode, commands = PolicyEpisode(task, policy, None, task.reset(0, VALIDATION), delay_s=0.3), []
    while task.progress.stages < 2:
        assert not task.progress.done, task.progress.failure
        episode.advance()
        commands.append(episode.run.controller.command[[not is_gripper(name) for name in robot.joint_names]])
    assert (episode.planner.delay_steps, episode.run.controller.starved_ticks) == (11, 0)
    # Without guidance, the arms reach their limit of 30 rad/s² at most chunks.
    assert np.abs(np.diff(commands, 2, axis=0)).max() * robot.step_rate_hz**2 < 20
