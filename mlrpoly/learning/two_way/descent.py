"""Limited-memory BFGS in float32, with a backtracking line search.

SciPy's works in float64 and allows for bounds. On the million weights of a learned model, its own
bookkeeping then takes several times as long as the objective.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from mlrpoly.base.arrays import Array

_MEMORY = 5
_MOST_HALVINGS = 8
# A step must gain this share of what the slope promises (Armijo's rule).
_SUFFICIENT = 1e-4


def descend(objective: Callable[[Array], tuple[float, Array]], point: Array) -> Iterator[Array]:
    """Yield points of ever lower value, until no step gains. `objective` also gives the gradient.

    The objective was last called on the point that is yielded. The first step assumes a curvature
    of about 1 or more.
    """
    value, gradient = objective(point)
    history: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    while np.any(gradient):
        step = _direction(gradient, history)
        for _ in range(_MOST_HALVINGS):
            promised = float(gradient @ step)
            new_value, new_gradient = objective(moved := point + step)
            if new_value < value + _SUFFICIENT * min(promised, 0):
                break
            # Go to the minimum of the parabola that fits the two values and the slope.
            rise = new_value - value - promised
            step *= min(max(-promised / (2 * rise), 0.02), 0.5) if rise > 0 else 0.1
        else:
            return
        change = new_gradient - gradient
        if (curvature := float(step @ change)) > 0:
            history.append((step, change, curvature))
        point, value, gradient = moved, new_value, new_gradient
        yield point


def _direction(gradient: Array, history: deque[tuple[Array, Array, float]]) -> Array:
    """Return the quasi-Newton step, by the two-loop recursion."""
    direction = -gradient
    if not history:
        return direction * min(1.0, 0.3 / float(np.linalg.norm(gradient)))
    amounts = []
    for step, change, curvature in reversed(history):
        amounts.append(float(step @ direction) / curvature)
        direction -= amounts[-1] * change
    _, change, curvature = history[-1]
    direction *= curvature / float(change @ change)
    for (step, change, curvature), amount in zip(history, reversed(amounts), strict=True):
        direction += (amount - float(change @ direction) / curvature) * step
    return direction
