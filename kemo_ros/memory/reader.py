"""The torch half of a memory method."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from kemo_ros.memory.method import Arrays

Tensors = Mapping[str, Tensor]


def batch_of_one(arrays: Arrays, device: torch.device | str = "cpu") -> dict[str, Tensor]:
    return {name: torch.tensor(array[None], device=device) for name, array in arrays.items()}


@dataclass(frozen=True)
class Tower:
    """A vision transformer's layers, named as SigLIP's are, and what turns their output into tokens."""

    layers: Sequence[Any]
    ending: Sequence[Callable[[Tensor], Tensor]]


@dataclass(frozen=True)
class Host:
    """What a policy offers its reader, beyond the image tokens."""

    expert_width: int
    expert_layers: int  # how many call `Reader.adapt`
    summary_width: int
    instruction_width: int
    reads_text: bool = False  # whether it is given `Method.prompt`
    tower: Tower | None = None  # for a method that `takes_tower`, whose tokens are then bare patches


class Reader(nn.Module):
    """The points at which a policy lets memory in, in the order of their use. This base reads nothing.

    `memory` is a batch of the writer's arrays, and `tokens` are (batch, cameras, tokens, width).
    """

    # A policy skips the work of what is not used, and refuses a reader that needs what it lacks.
    adapts: ClassVar[bool] = False
    takes_summary: ClassVar[bool] = False

    @classmethod
    def reaches_past_tokens(cls) -> bool:
        return cls.adapts or cls.takes_summary

    def attach(self, host: Host) -> None:
        """Add the layers whose sizes depend on the policy."""

    def write(self, arrays: Tensors) -> dict[str, Tensor]:
        """The learned part of a writer. See `Writer.with_weights`."""
        return {}

    @torch.no_grad()
    def write_arrays(self, arrays: Arrays) -> dict[str, np.ndarray]:
        """`write`, as a writer calls it."""
        written = self.write(batch_of_one(arrays, next(self.parameters()).device))
        return {name: tensor[0].float().cpu().numpy() for name, tensor in written.items()}

    def recollect(self, history: Tensors) -> dict[str, Tensor]:
        """For training: from the plain writer's arrays, the `memory` that `write` would have led to."""
        return dict(history)

    def prepare(self, memory: Tensors) -> dict[str, Tensor]:
        """The work that does not depend on the present frame, for a policy to keep until memory changes."""
        return dict(memory)

    def fuse(self, tokens: Tensor, prepared: Tensors) -> tuple[Tensor, dict[str, Tensor]]:
        """The tokens for the backbone; and for people, any `attention` (batch, slots) and `gate` (batch,)."""
        return tokens, {}

    def consult(self, tokens: Tensor, prepared: Tensors, instruction: Tensor) -> dict[str, Tensor]:
        """The context for the calls below, made once for an observation. `instruction` is (batch, width)."""
        return dict(prepared)

    def adapt(self, features: Tensor, context: Tensors, layer: int) -> Tensor:
        """Adjust the action expert's normalised (batch, tokens, width) ahead of a feed-forward layer."""
        return features

    def report(self, summary: Tensor | None, context: Tensors) -> dict[str, Tensor]:
        """More outputs: those of `fuse`, `events` (batch, kinds + 1) or `progress` (batch,).

        `summary` (batch, width) is the backbone's last state, if it `takes_summary`.
        """
        return {}

    def loss(self, tokens: Tensor, known: Tensors) -> Tensor:
        """(batch,), added to the action loss. `known` joins `Method.targets` and the outputs above."""
        return tokens.new_zeros(len(tokens))

    def rehearsal(self) -> nn.Module:
        """For `Method.first_stage`: a module from the reader and a batch to a loss per sample.

        The batch has `memory`, `instruction`, and `tokens` if the method `rehearses_on_tokens`.
        """
        raise NotImplementedError

    def forward(self, tokens: Tensor, memory: Tensors) -> Tensor:
        return self.fuse(tokens, self.prepare(memory))[0]

    def explain(self, tokens: Tensor, memory: Tensors) -> dict[str, Tensor]:
        return self.fuse(tokens, self.prepare(memory))[1]
