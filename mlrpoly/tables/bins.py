"""Cutting a numeric column into ordered intervals."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterable
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from mlrpoly.algebra.labels import is_number
from mlrpoly.algebra.variables import Variable
from mlrpoly.arrays import Floats
from mlrpoly.errors import ArgumentError, brief

# Checked with benchmarks/surveys.py. The outer levels follow a long tail.
_LEVELS = (1 / 512, 1 / 64, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 7 / 8, 63 / 64, 511 / 512)
_HEAPS, _HEAP_SHARE = 8, 0.015


def binned_variable(
    name: str, values: list[Any], weights: Floats, bins: Any, dtype: str | None
) -> Variable:
    """A variable for distinct values in rising order, given a count of bins or their edges."""
    if isinstance(bins, Integral) and not isinstance(bins, bool) and int(bins) >= 1:
        edges = _quantile_edges(values, weights, int(bins))
    elif isinstance(bins, Iterable) and not isinstance(bins, str):
        # The outer bins are unbounded anyway, so infinite outer edges add nothing.
        edges = [edge for edge in bins if not (is_number(edge) and abs(edge) == math.inf)]
    else:
        raise ArgumentError(
            f"The bins of {name!r} must be a count of at least 1 or a list of edges, "
            f"not {brief(bins)}."
        )
    plain = Variable(name, edges=edges)
    assert plain.edges is not None
    assert plain.representatives is not None
    places = np.array([bisect_left(plain.edges, value) for value in values], np.intp)
    starts = np.searchsorted(places, np.arange(len(plain.states) + 1))
    whole = all(type(value) is int for value in values)
    representatives = [
        # The median is a value that occurred, so it has the column's type and lies in its range.
        values[start + _quantile(weights[start:stop], 0.5)]
        if start < stop
        else _inside(plain, code, whole=whole)
        for code, (start, stop) in enumerate(pairwise(starts))
    ]
    means = [
        _mean(values[start:stop], weights[start:stop]) if start < stop else inside
        for (start, stop), inside in zip(pairwise(starts), representatives, strict=True)
    ]
    quantiles = [
        _quantiles(values[start:stop], weights[start:stop])
        or [(level, _inside(plain, code, whole=whole)) for level in (0, 1)]
        for code, (start, stop) in enumerate(pairwise(starts))
    ]
    summaries: dict[str, Any] = {"means": means, "quantiles": quantiles}
    return Variable(name, edges=edges, representatives=representatives, dtype=dtype, **summaries)


def _quantiles(values: list[Any], weights: Floats) -> list[tuple[float, Any]]:
    """Of the finite values: at fixed levels, and at both ends of the commonest few.

    People round, so wages and ages come in heaps, by which a smooth draw could be told apart.
    """
    finite = np.flatnonzero([abs(value) < math.inf for value in values])
    if not len(finite):
        return []
    weights = weights[finite]
    ends = np.append(0, weights.cumsum())
    ends /= ends[-1]
    knots = {(level, int(ends.searchsorted(level)) - 1) for level in _LEVELS}
    knots |= {(0.0, 0), (1.0, len(finite) - 1)}
    for place in np.argsort(-weights, kind="stable")[:_HEAPS].tolist():
        if weights[place] >= max(_HEAP_SHARE * weights.sum(), 2 * min(1.0, weights.min())):
            knots |= {(float(level), place) for level in ends[place : place + 2]}
    return [(level, values[finite[place]]) for level, place in sorted(knots)]


def _mean(values: list[Any], weights: Floats) -> Any:
    """Of values in rising order; never outside them, whatever the rounding."""
    finite = np.nan_to_num(np.array(values, float))
    return min(max(float(finite @ (weights / weights.sum())), values[0]), values[-1])


def _quantile(weights: Floats, share: float) -> int:
    cumulative = weights.cumsum()
    return int(np.searchsorted(cumulative, share * cumulative[-1] * (1 - 1e-12)))


def _quantile_edges(values: list[Any], weights: Floats, count: int) -> list[Any]:
    """Edges at observed values, for bins of about equal weight."""
    places = _cuts(weights, count)
    return [values[place] for place in places if abs(values[place]) < math.inf]


def _cuts(weights: Floats, count: int) -> list[int]:
    """The place of each bin's last value, but for the top bin.

    A value that outweighs a bin gets one of its own, and the runs between such values share the
    other bins by weight.
    """
    if len(weights) <= count or count == 1:
        return list(range(len(weights) - 1)) if count > 1 else []
    heavy = np.flatnonzero(weights > weights.sum() / count * (1 + 1e-12))
    if not len(heavy):
        last = len(weights) - 2  # the top bin needs a value above its edge
        return sorted({min(_quantile(weights, step / count), last) for step in range(1, count)})
    bounds = sorted({0, *heavy.tolist(), *(heavy + 1).tolist(), len(weights)})
    while len(bounds) - 1 > count:  # too few bins to keep all apart: join the lightest two runs
        totals = np.add.reduceat(weights, bounds[:-1])
        del bounds[1 + int((totals[:-1] + totals[1:]).argmin())]
    totals, lengths = np.add.reduceat(weights, bounds[:-1]), np.diff(bounds)
    shares = np.ones(len(totals), int)
    for _ in range(count - len(shares)):
        shares[np.where(shares < lengths, totals / shares, -1).argmax()] += 1
    places = []
    for (start, stop), share in zip(pairwise(bounds), shares.tolist(), strict=True):
        places += [*(start + place for place in _cuts(weights[start:stop], share)), stop - 1]
    return places[:-1]


def _inside(variable: Variable, code: int, *, whole: bool) -> Any:
    """A number in a bin that no training value fell in; an integer if wanted and possible."""
    assert variable.edges is not None
    assert variable.representatives is not None
    value = variable.representatives[code]
    for rounded in (math.floor(value), math.ceil(value)) if whole else ():
        if bisect_left(variable.edges, rounded) == code:
            return rounded
    return value
