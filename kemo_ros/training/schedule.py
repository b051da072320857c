"""How long and how fast to train."""

import math

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from kemo_ros.settings import Settings

_FINAL_RATE_SHARE = 0.01


class Schedule(Settings):
    steps: PositiveInt = 8000
    batch_size: PositiveInt = 128
    learning_rate: PositiveFloat = 1e-3
    warmup_steps: NonNegativeInt = 200
    weight_decay: NonNegativeFloat = 0.05
    seed: NonNegativeInt = 0

    def rate_at(self, step: int) -> float:
        """Linear warm-up, then a cosine decay."""
        warmth = min(1.0, (step + 1) / (self.warmup_steps + 1))
        decay = 0.5 + 0.5 * math.cos(math.pi * step / self.steps)
        return self.learning_rate * warmth * (_FINAL_RATE_SHARE + (1 - _FINAL_RATE_SHARE) * decay)
