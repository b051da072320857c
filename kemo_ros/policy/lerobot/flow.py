"""From noise at time 1 to a chunk at time 0, continuing the last chunk (Black et al., 2025)."""

from collections.abc import Callable

import torch
from torch import Tensor

Velocity = Callable[[Tensor, int], Tensor]  # of a noisy chunk, at one of `step_times`

_MAX_GUIDANCE = 5.0


def step_times(steps: int) -> list[float]:
    return [1 - step / steps for step in range(steps)]


def integrate(
    velocity: Velocity,
    noise: Tensor,
    steps: int,
    target: Tensor | None = None,
    held: Tensor | None = None,
    pull: Tensor | None = None,
) -> Tensor:
    """Euler steps over (batch, rows, width).

    The rows that `held` (batch, rows) marks are `target`'s throughout: training-time chunking. Guided
    chunking instead draws the chunk towards `target`, by `pull`, which has the chunk's shape.
    """

    def hold(chunk: Tensor) -> Tensor:
        return chunk if held is None or target is None else torch.where(held[..., None], target, chunk)

    chunk = hold(noise)
    for step, time in enumerate(step_times(steps)):
        if pull is None or target is None:
            slope = velocity(chunk, step)
        else:
            slope = _guided(velocity, chunk, step, time, target, pull)
        chunk = hold(chunk - slope / steps)
    return chunk


def _guided(
    velocity: Velocity, chunk: Tensor, step: int, time: float, target: Tensor, pull: Tensor
) -> Tensor:
    with torch.enable_grad():
        chunk = chunk.detach().requires_grad_()
        slope = velocity(chunk, step)
        clean = chunk - time * slope
        (correction,) = torch.autograd.grad(clean, chunk, pull * (target - clean.detach()))
    signal = 1 - time
    strength = min(_MAX_GUIDANCE, (time**2 + signal**2) / (time * signal)) if signal else _MAX_GUIDANCE
    return slope.detach() - strength * correction
