"""How well the control loop kept its rate through an episode."""

from collections import Counter


class Tally:
    """`counters` are the loop's running totals, of which this reports the growth."""

    def __init__(self, counters: Counter[str]) -> None:
        self._counters, self._at_start = counters, counters.copy()
        self._last_s: float | None = None
        self._ticks, self._total_s, self._longest_s = 0, 0.0, 0.0

    def tick(self, now_s: float, running: bool) -> None:
        if running and self._last_s is not None:
            gap_s = now_s - self._last_s
            self._ticks += 1
            self._total_s += gap_s
            self._longest_s = max(self._longest_s, gap_s)
        self._last_s = now_s if running else None

    def figures(self) -> dict[str, float | int]:
        """The fields of ControlStatus.msg."""
        grown = self._counters - self._at_start
        return {
            "rate_hz": self._ticks / self._total_s if self._ticks else 0.0,
            "longest_gap_ms": 1000 * self._longest_s,
            "starved_ticks": grown["starved_ticks"],
            "refused_chunks": grown["refused_chunks"],
        }
