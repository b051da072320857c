"""Picks each step's message from a recorded stream, as the live graph would have."""

import heapq
from collections.abc import Sequence

import numpy as np

from kemo_ros.step import COMMANDS, JOINTS, NS_PER_S, StepSampler, step_time_ns

_FLUSH_S = 2  # longer than the sampler waits for a silent stream


def choose(stamps_ns: Sequence[int], camera: bool, start_ns: int, steps: int, rate_hz: float) -> np.ndarray:
    """For each step, a position in `stamps_ns`.

    The sampler's choice for a stream depends on that stream's stamps alone. So each is sampled by itself,
    against a clock in the joints' place, and any number of topics can make up the joints.
    """
    name = "camera" if camera else COMMANDS
    sampler, chosen = StepSampler([JOINTS, name], rate_hz), list[int]()
    sampler.start(start_ns)
    ticks = range(steps + round(_FLUSH_S * rate_hz) + 2)
    clock = ((step_time_ns(start_ns, tick, rate_hz), JOINTS, 0) for tick in ticks)
    messages = sorted((stamp_ns, name, position) for position, stamp_ns in enumerate(stamps_ns))
    for stamp_ns, stream, position in heapq.merge(messages, clock):
        chosen += (
            int(step.samples[name].value) for step in sampler.add(stream, stamp_ns, np.array(position))
        )
        if len(chosen) >= steps:
            break
    return np.array(chosen[:steps])


def usual_rate_hz(stamps_ns: Sequence[int]) -> float:
    """The rate of a stream, whatever it dropped."""
    gaps_ns = np.diff(np.unique(stamps_ns))
    if not gaps_ns.size:
        return 0.0
    typical_ns = np.median(gaps_ns)
    return float(NS_PER_S / gaps_ns[gaps_ns < 1.5 * typical_ns].mean())
