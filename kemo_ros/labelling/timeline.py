"""One episode's saliency, grippers and candidates, as SVG."""

from collections.abc import Sequence
from html import escape

import numpy as np

from kemo_ros.events.detector import Event

_WIDTH, _HEIGHT, _MARGIN = 1100, 132, 14
_TOP, _BOTTOM = 26, 108
_MAX_POINTS = 500
_TICKS_S = (1, 2, 5, 10, 30, 60, 300, 1800, 7200)


def timeline(saliency: np.ndarray, grippers: np.ndarray, events: Sequence[Event[int]], rate_hz: float) -> str:
    """`grippers` is (frames, grippers). Each curve fills the height."""
    per_frame = (_WIDTH - 2 * _MARGIN) / max(len(saliency) - 1, 1)
    duration_s = (len(saliency) - 1) / rate_hz
    tick_s = next((tick for tick in _TICKS_S if duration_s / tick <= 14), _TICKS_S[-1])
    parts = []
    for time_s in range(0, int(duration_s) + 1, tick_s):
        x = _MARGIN + time_s * rate_hz * per_frame
        parts.append(
            f'<path class="grid" d="M{x:.0f} {_TOP}V{_BOTTOM + 4}"/>'
            f'<text x="{x:.0f}" y="{_HEIGHT - 6}">{time_s} s</text>'
        )
    parts.append(_curve("saliency", saliency, per_frame))
    parts += [_curve(f"gripper g{place % 2}", values, per_frame) for place, values in enumerate(grippers.T)]
    keyframes = 0
    for event in events:
        keyframes += event.accepted
        x, kind = _MARGIN + event.step * per_frame, "kept" if event.accepted else "rejected"
        parts.append(
            f'<g class="{kind}" transform="translate({x:.1f})">'
            f"<title>frame {event.step}: {escape(event.reason)}</title>"
            f'<path d="M0 12V{_BOTTOM}"/><circle cy="12" r="{9 if event.accepted else 4}"/>'
            f'<text y="16">{keyframes if event.accepted else ""}</text></g>'
        )
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="timeline">{"".join(parts)}</svg>'


def _curve(kind: str, values: np.ndarray, per_frame: float) -> str:
    frames = np.unique(np.linspace(0, len(values) - 1, _MAX_POINTS).astype(int))
    depths = (values.max() - values[frames]) / (np.ptp(values) or 1.0)
    points = zip(_MARGIN + frames * per_frame, _TOP + depths * (_BOTTOM - _TOP), strict=True)
    return f'<polyline class="{kind}" points="{" ".join(f"{x:.0f},{y:.0f}" for x, y in points)}"/>'
