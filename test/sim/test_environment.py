import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from kemo_ros.errors import KemoError
from kemo_ros.sim.environment import environment_id
from kemo_ros.sim.lockstep import play_expert
from kemo_ros.sim.task import VALIDATION, shared_task, task_names


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")  # actions are joint angles, as in datasets
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", task_names())
def test_gymnasiums_checker_passes(name):
    check_env(gymnasium.make(environment_id(name), render_mode="rgb_array").unwrapped)


def test_the_experts_actions_earn_a_reward_of_one():
    actions = [step.action for step in play_expert(shared_task("put-back"), 4, VALIDATION, shoves=False)]
    env, rewards = gymnasium.make("kemo_ros.sim.environment:kemo_ros/PutBack-v0", scenes="validation"), []
    env.reset(seed=4)
    for action in actions:
        _, reward, terminated, truncated, info = env.step(action)
        rewards.append(reward)
        if terminated or truncated:
            break
    assert [reward for reward in rewards if reward] == [0.5, 0.5]
    assert (terminated, truncated, info["is_success"]) == (True, False, True)


def test_running_out_of_time_truncates():
    env = gymnasium.make("kemo_ros/PutBack-v0")
    observation, _ = env.reset(seed=0)
    env.unwrapped.task.time_limit_s = 0.1
    ends = [env.step(observation["agent_pos"])[2:4] for _ in range(3)]
    assert ends == [(False, False), (False, False), (False, True)]


def test_mistakes_are_named():
    with pytest.raises(KemoError, match="did you mean 'pauses'"):
        gymnasium.make("kemo_ros/PutBack-v0", disturbance="pause")
    env = gymnasium.make("kemo_ros/PutBack-v0").unwrapped
    env.reset()
    for action in (np.zeros(7), np.full(14, np.nan)):
        with pytest.raises(KemoError, match="14 finite joint targets"):
            env.step(action)
