import numpy as np
import pytest
import torch
from fakes.models import COVER

from kemo_ros.memory.reader import Reader
from kemo_ros.policy.compact.model import NOISE_DRAWS, CompactPolicy
from kemo_ros.policy.prefix import prefix_of
from kemo_ros.robot import Robot
from kemo_ros.runtime.bundle import Bundle, shipped_model
from kemo_ros.runtime.policy import Observation, load_policy


def test_weights_are_one_then_decay_then_zero_and_padding_holds():
    rows, weights = prefix_of(np.arange(6.0)[:, None], delay_steps=2, rows=10)
    assert rows[:, 0].tolist() == [0, 1, 2, 3, 4, 5, 5, 5, 5, 5]
    # c (e^c - 1) / (e - 1) at c = 4/5, 3/5, 2/5 and 1/5.
    assert weights == pytest.approx([1, 1, 0.5706, 0.2871, 0.1145, 0.0258, 0, 0, 0, 0], abs=1e-4)


def test_a_leftover_shorter_than_the_delay_commits_only_itself():
    assert prefix_of(np.zeros((2, 1)), delay_steps=5, rows=4)[1].tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("moved", [0.0, 0.1])
def test_the_shipped_policy_continues_absolute_rows_wherever_the_arms_now_are(moved):
    policy, home = load_policy(Bundle.load(shipped_model("kemo")), "onnxruntime-cpu"), Robot.load().home
    leftover = home + 0.02 * np.arange(13)[:, None] * np.eye(14)[0]
    observation = Observation(home + moved * np.eye(14)[0], policy.blank().images, COVER, leftover, 12)
    positions = policy.plan(observation, policy.writer(np.asarray).recall, np.random.default_rng(0)).positions
    np.testing.assert_allclose(positions[:12], leftover[:12], atol=1e-5)
    assert np.abs(np.diff(positions[11:, 0])).max() < 0.07  # it leaves them without a jump


def test_training_time_chunking_learns_to_continue_what_only_the_prefix_shows():
    """Chunks go left or right at random, and nothing in the observation says which."""
    torch.manual_seed(0)
    policy = CompactPolicy(Reader(), cameras=1, joints=1, rows=6, delay_rows=2)
    tokens, joints = torch.zeros(32, 1, 1, 64), torch.zeros(32, 1)
    actions = torch.tensor([1.0, -1.0]).repeat(16)[:, None, None] * torch.ones(6, 1)
    optimiser = torch.optim.Adam(policy.parameters(), 3e-4)
    for _ in range(60):
        optimiser.zero_grad()
        draws = torch.randn(32, NOISE_DRAWS, 6, 1), torch.rand(32, NOISE_DRAWS, 3)
        policy.loss(tokens, joints, {}, actions, torch.ones(32, 6), *draws).mean().backward()
        optimiser.step()
    weights = torch.tensor([1.0, 1, 0, 0, 0, 0]).expand(32, 6)
    prefix = actions * weights[..., None], weights
    with torch.no_grad():
        planned = policy.plan(tokens, joints, {}, torch.randn(32, 6, 1), prefix)["actions"]
    assert (planned.sign() == actions).all()
