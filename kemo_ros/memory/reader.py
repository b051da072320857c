"""The torch half of a memory method."""

from collections.abc import Mapping

from torch import Tensor, nn


class Reader(nn.Module):
    """The points at which a policy lets memory in. This base reads nothing.

    `memory` is a batch of the writer's arrays, and `tokens` are (batch, cameras, tokens, width).
    """

    def prepare(self, memory: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The work that does not depend on the present frame, for a policy to keep until memory changes."""
        return dict(memory)

    def fuse(self, tokens: Tensor, prepared: Mapping[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        """Tokens of the same shape; and for people, any `attention` (batch, slots) and `gate` (batch,)."""
        return tokens, {}

    def adapt(self, features: Tensor, memory: Mapping[str, Tensor], layer: int) -> Tensor:
        """Adjust the action expert's (batch, tokens, width) features ahead of a feed-forward layer."""
        return features

    def loss(self, tokens: Tensor, memory: Mapping[str, Tensor]) -> Tensor:
        """(batch,): the method's own loss, which a policy adds to its action loss."""
        return tokens.new_zeros(len(tokens))

    def forward(self, tokens: Tensor, memory: Mapping[str, Tensor]) -> Tensor:
        return self.fuse(tokens, self.prepare(memory))[0]

    def explain(self, tokens: Tensor, memory: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return self.fuse(tokens, self.prepare(memory))[1]
