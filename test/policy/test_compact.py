import pytest
import torch

from kemo_ros.memory.reader import Reader
from kemo_ros.policy.compact.model import CompactPolicy


@pytest.fixture
def policy():
    torch.manual_seed(0)
    return CompactPolicy(Reader(), cameras=1, joints=2, rows=3).requires_grad_(False)


@pytest.fixture
def observation(policy):
    return torch.randn(2, 1, 36, 64), torch.randn(2, 2), {}


def test_sampling_is_four_euler_steps_of_the_flow(policy, observation):
    noise = state = torch.randn(2, 3, 2)
    for time in (1.0, 0.75, 0.5, 0.25):
        clean = policy._clean(policy._context(*observation)[0], state, torch.full((2, 1), time))
        state = state - 0.25 * (state - clean) / time
    torch.testing.assert_close(policy.plan(*observation, noise)["actions"], state)


def test_the_loss_is_the_squared_error_of_valid_rows(policy, observation):
    for parameter in policy.denoiser[-1].parameters():
        parameter.zero_()  # so that it predicts 0
    actions = torch.tensor([1.0, 2.0, 3.0])[None, :, None].expand(2, 3, 2)
    valid = torch.tensor([[1.0, 1.0, 1.0], [1.0, 1.0, 0.0]])
    random = torch.randn(2, 2, 3, 2), torch.rand(2, 2, 3)
    assert policy.loss(*observation, actions, valid, *random).tolist() == pytest.approx([14 / 3, 5 / 3])


class _Steering(Reader):
    """Reaches the policy by the two hooks that leave the tokens alone."""

    def adapt(self, features, memory, layer):
        return features + memory["push"][:, None] * torch.linspace(-1, 1, features.shape[-1])

    def loss(self, tokens, memory):
        return memory["cost"]


def test_a_reader_may_steer_the_action_layers_and_add_a_loss(observation):
    policy, (tokens, joints, _) = CompactPolicy(_Steering(), cameras=1, joints=2, rows=3), observation
    targets = torch.randn(2, 3, 2), torch.ones(2, 3), torch.randn(2, 2, 3, 2), torch.rand(2, 2, 3)
    plain = policy.loss(tokens, joints, {"push": torch.zeros(2, 1), "cost": torch.zeros(2)}, *targets)
    memory = {"push": torch.tensor([[0.0], [1.0]]), "cost": torch.tensor([3.0, 0.0])}
    costed, pushed = (policy.loss(tokens, joints, memory, *targets) - plain).tolist()
    assert costed == pytest.approx(3)
    assert abs(pushed) > 0.01
