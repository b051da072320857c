"""The torch half of a memory method."""

from collections.abc import Mapping

from torch import Tensor, nn


class Reader(nn.Module):
    """Sits between a policy's vision encoder and the rest of it. This base reads nothing."""

    def forward(self, tokens: Tensor, memory: Mapping[str, Tensor]) -> Tensor:
        """Fuse a batch of the writer's arrays into (batch, cameras, tokens, width), keeping that shape."""
        return tokens

    def adapt(self, features: Tensor, memory: Mapping[str, Tensor], layer: int) -> Tensor:
        """Adjust the action expert's (batch, tokens, width) features ahead of a feed-forward layer."""
        return features

    def loss(self, tokens: Tensor, memory: Mapping[str, Tensor]) -> Tensor:
        """(batch,): the method's own loss, which a policy adds to its action loss."""
        return tokens.new_zeros(len(tokens))

    def explain(self, tokens: Tensor, memory: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """For people: `attention` (batch, slots) and `gate` (batch,), where the method has them."""
        return {}
