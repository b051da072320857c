"""The cheapest change to a velocity that meets linear conditions: a small quadratic program.

Solved exactly, by Lawson and Hanson's active set on the dual. An answer that is merely close differs from
tick to tick, and makes a resting arm buzz.
"""

import numpy as np

from kemo_ros.control.kinematics import jit

TOLERANCE = 1e-6
# Each condition gives a little, so that contradictory ones still have an answer.
_SOFTNESS = 1e-5
_MAX_SOLVES = 32


@jit
def inner(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for index in range(len(a)):
        total += a[index] * b[index]
    return total


@jit
def project(velocity: np.ndarray, compliance: np.ndarray, rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Push `velocity` along `compliance @ rows.T` until `rows @ velocity >= bounds`. Returns how hard."""
    size, count, settled = len(velocity), 0, True
    free, forces = velocity.copy(), np.zeros(len(rows))
    active, pushes = np.empty(_MAX_SOLVES, np.int64), np.empty((len(rows), size))
    system = np.empty((_MAX_SOLVES, _MAX_SOLVES + 1))
    for _ in range(_MAX_SOLVES):
        if settled:
            worst, shortest = -1, TOLERANCE
            for row in range(len(rows)):
                short = bounds[row] - inner(rows[row], velocity)
                if forces[row] == 0.0 and short > shortest:
                    worst, shortest = row, short
            if worst < 0:
                break
            active[count], count = worst, count + 1
            for index in range(size):
                pushes[worst, index] = inner(compliance[index], rows[worst])
        for i in range(count):
            for j in range(count):
                system[i, j] = inner(rows[active[i]], pushes[active[j]]) + _SOFTNESS * (i == j)
            system[i, count] = bounds[active[i]] - inner(rows[active[i]], free)
        _solve(system, count)
        # Go towards that answer until some force would have to pull, and let that condition go.
        share, leaving = 1.0, -1
        for i in range(count):
            force, wanted = forces[active[i]], system[i, count]
            if wanted < 0.0 and force / (force - wanted) < share:
                share, leaving = force / (force - wanted), i
        for i in range(count):
            change = share * (system[i, count] - forces[active[i]])
            forces[active[i]] += change
            for index in range(size):
                velocity[index] += change * pushes[active[i], index]
        settled = leaving < 0
        if not settled:
            count -= 1
            forces[active[leaving]] = 0.0
            active[leaving] = active[count]
    return forces


@jit
def _solve(system: np.ndarray, count: int) -> None:
    """Gauss-Jordan on a positive definite matrix. Column `count` turns from right-hand side to answer."""
    for pivot in range(count):
        for row in range(count):
            if row != pivot:
                factor = system[row, pivot] / system[pivot, pivot]
                for column in range(pivot, count + 1):
                    system[row, column] -= factor * system[pivot, column]
    for row in range(count):
        system[row, count] /= system[row, row]
