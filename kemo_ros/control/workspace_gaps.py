"""The pairs of shapes that must stay apart, and the gap between each."""

import itertools
import math

import numpy as np

from kemo_ros.control.kinematics import AXES, along, dot, jit, minus, scaled, vector
from kemo_ros.wiring.workspace import Vector, Workspace

# Commands come to rest this far from an obstacle. What lies between is room to brake in.
CUSHION_M = 0.002
TABLE, BOX, ARM = range(3)

PAIR = np.dtype(
    [
        *[("kind", "i8"), ("start", "i8"), ("end", "i8")],  # a segment between two points
        *[("other", "i8"), ("lower", "f8", 3), ("upper", "f8", 3)],  # against a capsule, or a box
        *[("arms", "i8", 2), ("names", "i8", 2)],  # each side's arm (-1: none), and what is in its way
        # Normally CUSHION_M and 0. Both start lower for a pair found too close, and rise as it parts.
        *[("rest", "f8"), ("floor", "f8")],
        *[("gap", "f8"), ("normal", "f8", 3), ("spots", "f8", (2, 3))],  # outputs of `measure`
    ],
    align=True,
)


def build(workspace: Workspace, links: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Every pair, and the obstacles' names."""
    names = [f"{arm.name} arm" for arm in workspace.arms] + ["table"] + [box.name for box in workspace.boxes]
    table, starts = len(workspace.arms), range(0, len(points), 2)
    arms = points["arm"]
    rows: list[tuple] = []
    for a in starts:
        link, sides = links[points[a]["link"]], (arms[a], -1)
        # Ends count on their own, so a capsule lying flat on a face rests on both and does not rock.
        ends = [(a, a), (a + 1, a + 1)]
        if link["slides"] or not link["first"]:  # a base stands on the table
            rows += [(TABLE, *end, 0, 0, workspace.table_height_m, sides, table) for end in ends]
        for name, box in enumerate(workspace.boxes, table + 1):
            rows += [(BOX, *part, 0, box.lower_m, box.upper_m, sides, name) for part in [*ends, (a, a + 1)]]
    for a, b in itertools.combinations(starts, 2):
        if arms[a] != arms[b]:
            rows.append((ARM, a, a + 1, b, 0, 0, (arms[a], arms[b]), (arms[b], arms[a])))
    return np.array([(*row, -np.inf, -np.inf, 0, 0, 0) for row in rows], PAIR), names


@jit
def measure(points: np.ndarray, pair: np.record) -> None:
    """The gap, negative inside; the nearest spot of each side's segment; and the first side's way out."""
    start = vector(points[pair.start].at)
    span = minus(vector(points[pair.end].at), start)
    spot = other = start
    if pair.kind == TABLE:
        distance, normal = start[2] - pair.upper[2], (0.0, 0.0, 1.0)
    elif pair.kind == BOX:
        lower, upper = vector(pair.lower), vector(pair.upper)
        if pair.end != pair.start:
            spot = _nearest_to_box(start, span, lower, upper)
        distance, normal = _from_box(spot, lower, upper)
    else:
        other = vector(points[pair.other].at)
        spot, other = _nearest(start, span, other, minus(vector(points[pair.other + 1].at), other))
        distance, normal = _length_and_direction(minus(spot, other))
        distance -= points[pair.other].radius
    pair.gap = distance - points[pair.start].radius
    for axis in range(3):
        pair.normal[axis], pair.spots[0, axis], pair.spots[1, axis] = normal[axis], spot[axis], other[axis]


@jit
def survey(points: np.ndarray, pairs: np.ndarray) -> None:
    for pair in pairs:
        measure(points, pair)
        pair.rest = min(max(pair.rest, pair.gap), CUSHION_M)


@jit
def _length_and_direction(a: Vector) -> tuple[float, Vector]:
    length = math.sqrt(dot(a, a))
    return length, scaled(a, 1.0 / max(length, 1e-12))


@jit
def _share(numerator: float, denominator: float) -> float:
    return min(max(numerator / denominator, 0.0), 1.0) if denominator > 1e-18 else 0.0


@jit
def _nearest(a: Vector, u: Vector, b: Vector, v: Vector) -> tuple[Vector, Vector]:
    """The closest spots of the segments a + s u and b + t v."""
    w = minus(a, b)
    uu, uv, vv, uw, vw = dot(u, u), dot(u, v), dot(v, v), dot(u, w), dot(v, w)
    t = _share(uv * _share(uv * vw - vv * uw, uu * vv - uv * uv) + vw, vv)
    return along(a, u, _share(uv * t - uw, uu)), along(b, v, t)


@jit
def _from_box(a: Vector, lower: Vector, upper: Vector) -> tuple[float, Vector]:
    outside = (
        a[0] - min(max(a[0], lower[0]), upper[0]),
        a[1] - min(max(a[1], lower[1]), upper[1]),
        a[2] - min(max(a[2], lower[2]), upper[2]),
    )
    if dot(outside, outside) > 0.0:
        return _length_and_direction(outside)
    distance, normal = -math.inf, outside
    for axis in range(3):
        for beyond, sign in ((lower[axis] - a[axis], -1.0), (a[axis] - upper[axis], 1.0)):
            if beyond > distance:
                distance, normal = beyond, scaled(AXES[axis], sign)
    return distance, normal


@jit
def _nearest_to_box(a: Vector, u: Vector, lower: Vector, upper: Vector) -> Vector:
    # Signed distance to a box is convex along a line, so bisect on its slope.
    share, step = 0.5, 0.25
    for _ in range(16):
        share -= math.copysign(step, dot(_from_box(along(a, u, share), lower, upper)[1], u))
        step *= 0.5
    return along(a, u, share)
