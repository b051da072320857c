"""Whether an engine gives the answers of the FP32 reference, and how quickly."""

import time
from dataclasses import dataclass

import numpy as np

from kemo_ros.errors import KemoError
from kemo_ros.runtime.engines.interface import FP32, IMAGES, TOKENS, Arrays, Model, Runner

MIN_COSINE = 0.99
_MAX_LENGTH_ERROR = 0.03  # cosines are blind to scale
_MAX_FP32_ERROR = 1e-3  # of an output's norm
_TIMING_S = 0.2


class InaccurateError(KemoError):
    pass


@dataclass(frozen=True)
class Trial:
    outputs: list[Arrays]  # per frame
    best_ms: float


def cosines(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    lengths = np.linalg.norm(ours, axis=-1) * np.linalg.norm(theirs, axis=-1)
    return np.where(
        lengths > 0, np.vecdot(ours, theirs) / np.maximum(lengths, 1e-30), (ours == theirs).all(-1)
    )


class Judge:
    """Real frames if the model has them. Made-up inputs can vouch only for FP32."""

    def __init__(self, model: Model, reference: Runner) -> None:
        self._effect = model.effect
        if model.samples is None:
            self._inputs = [{name: _made_up(buffer) for name, buffer in reference.inputs.items()}]
        else:
            self._inputs = [{IMAGES: frame} for frame in model.held_out]
        self.reference = self.try_out(reference, on_gpu=False)
        self._expected_effect: np.ndarray | None = None

    def try_out(self, runner: Runner, on_gpu: bool) -> Trial:
        outputs: list[Arrays] = []
        times_s: list[float] = []
        while len(times_s) < max(len(self._inputs), 2) or (sum(times_s) < _TIMING_S and len(times_s) < 30):
            inputs = self._inputs[len(times_s) % len(self._inputs)]
            wall_s, cpu_s = time.perf_counter(), time.process_time()
            results = runner.run(inputs)
            wall_s, cpu_s = time.perf_counter() - wall_s, time.process_time() - cpu_s
            # Other nodes are starting too, and waiting for a core is no fault of the engine's.
            times_s.append(wall_s if on_gpu else min(wall_s, cpu_s))
            if len(outputs) < len(self._inputs):
                outputs.append({name: array.copy() for name, array in results.items()})
        return Trial(outputs, 1000 * min(times_s))

    def accept(self, trial: Trial, precision: str) -> str:
        """Describe its accuracy, or raise InaccurateError. Each test is written so that NaN fails it."""
        pairs = list(zip(trial.outputs, self.reference.outputs, strict=True))
        if precision == FP32:
            for ours, theirs in pairs:
                for name, expected in theirs.items():
                    error = np.linalg.norm(np.subtract(ours[name], expected, dtype=np.float64))
                    if not error <= _MAX_FP32_ERROR * np.linalg.norm(expected) + 1e-6:
                        raise InaccurateError(f"its '{name}' differs from the reference's")
            return "matches the reference"
        tokens = [(ours[TOKENS], theirs[TOKENS]) for ours, theirs in pairs]
        if not all(np.isfinite(array).all() for outputs in trial.outputs for array in outputs.values()):
            raise InaccurateError("it overflows")
        cosine = min(float(cosines(*pair).mean()) for pair in tokens)
        if not cosine >= MIN_COSINE:
            raise InaccurateError(f"its mean token cosine is {cosine:.4f}, below {MIN_COSINE}")
        for ours_tokens, their_tokens in tokens:
            if not abs(np.linalg.norm(ours_tokens) / np.linalg.norm(their_tokens) - 1) <= _MAX_LENGTH_ERROR:
                raise InaccurateError("its tokens are too long or too short")
        verdict = f"mean token cosine {cosine:.4f}"
        if effect := self._effect:
            if self._expected_effect is None:
                self._expected_effect = np.array(effect.of(self.reference.outputs))
            moved = np.abs(effect.of(trial.outputs) - self._expected_effect).max()
            if not moved <= effect.tolerance:
                raise InaccurateError(f"it moves {effect.name} by {moved:.3f}, over {effect.tolerance}")
            verdict += f", {effect.name} within {moved:.3f}"
        return verdict


def _made_up(like: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(0)
    if like.dtype == np.uint8:
        return rng.integers(0, 256, like.shape, np.uint8)
    # Other whole numbers may be indices.
    return rng.random(like.shape).astype(like.dtype) if like.dtype.kind in "fb" else np.zeros_like(like)
