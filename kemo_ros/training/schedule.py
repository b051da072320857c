"""How long and how fast to train."""

import math
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from kemo_ros.settings import Settings

Logs = Literal["tensorboard", "wandb", "none"]
_Share = Annotated[float, Field(ge=0, lt=1)]


class Schedule(Settings):
    """Excluded fields are no part of a run's identity: a run may resume with others."""

    steps: PositiveInt = 8000
    batch_size: PositiveInt = 128  # in all, over every process and pass
    micro_batch_size: PositiveInt | None = Field(default=None, exclude=True)  # the most in one pass
    learning_rate: PositiveFloat = 1e-3
    final_rate_share: float = Field(default=0.01, ge=0, le=1)
    warmup_steps: NonNegativeInt = 200
    weight_decay: NonNegativeFloat = 0.05
    betas: tuple[_Share, _Share] = (0.9, 0.98)
    max_gradient_norm: PositiveFloat = 1.0
    precision: Literal["auto", "bfloat16", "float32"] = "auto"
    seed: NonNegativeInt = 0
    held_out_every_steps: PositiveInt = Field(default=500, exclude=True)
    held_out_batches: PositiveInt = Field(default=8, exclude=True)

    def rate_at(self, step: int) -> float:
        """Linear warm-up, then a cosine decay."""
        warmth = min(1.0, (step + 1) / (self.warmup_steps + 1))
        decay = 0.5 + 0.5 * math.cos(math.pi * step / self.steps)
        return self.learning_rate * warmth * (self.final_rate_share + (1 - self.final_rate_share) * decay)
