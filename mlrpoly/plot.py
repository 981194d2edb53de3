"""Pictures of a distribution. Each function draws on `ax`, or on a new figure, and returns it."""

from __future__ import annotations

from itertools import combinations
from typing import Any

import numpy as np

from mlrpoly.checks import check_choice, check_count
from mlrpoly.errors import ArgumentError, brief, missing_extra
from mlrpoly.objects.arguments import Variables, positions, require_numbers
from mlrpoly.objects.distribution import Distribution, Given
from mlrpoly.objects.polynomial import Polynomial
from mlrpoly.report import Report

try:
    from matplotlib import pyplot, ticker
    from matplotlib.axes import Axes
except ImportError as error:
    raise missing_extra("mlrpoly.plot", "matplotlib", "plot") from error

__all__ = ["dependencies", "learning_curve", "marginals", "terms"]

_MOST_BARS, _MOST_VARIABLES = 60, 30
_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # so that labels stay text


def _axes(ax: Axes | None, width: float, height: float) -> Axes:
    return ax or pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def _short(text: object, width: int = 40) -> str:
    line = " ".join(str(text).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def _names(d: Distribution, variables: Variables | None) -> list[str]:
    if not isinstance(d, Distribution):
        raise ArgumentError(f"This plots a Distribution, not {brief(d)}. Call normalize first.")
    require_numbers(d._terms, "A plot")
    chosen = positions(d._terms.scope, d.variables if variables is None else variables)
    return [d._terms.scope.variables[position].name for position in dict.fromkeys(chosen)]


def _finish_bars(ax: Axes, places: Any, labels: list[str], title: str) -> Axes:
    ax.set_yticks(places, labels, **_TEXT)
    ax.set_xlabel(title)
    ax.margins(y=0.02)
    ax.yaxis.set_inverted(True)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def marginals(
    d: Distribution,
    given: Given = None,
    *,
    variables: Variables | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the probability of each state as a bar, before and after evidence.

    Args:
        d: a distribution.
        given: an event or a dict of evidence. Variables that evidence fixes are left out.
        variables: those to show; by default the first that are not fixed, up to about 60 bars.
        ax: the Matplotlib axes to draw on; by default, those of a new figure.

    Returns:
        The axes.

    Raises:
        ArgumentError: `d` is not a `Distribution` or has symbols, or another argument is invalid.
        VariableError: a variable or state is unknown.
        ZeroProbabilityError: `given` has probability 0.
        NotAnEventError: a polynomial given as an event is not 0/1-valued.
        LimitError: the product with an event has too many terms.

    Cost: at most two calls of `posteriors`.

    >>> from matplotlib import pyplot
    >>> ax = mp.plot.marginals(mp.parse("1 + 4*x*y").normalize(), given={"y": 1})
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['x = 0', 'x = 1']
    >>> pyplot.close(ax.figure)
    """
    names, before = _names(d, variables), d.posteriors()
    after = before if given is None else d.posteriors(given)
    bars: list[tuple[str, Any]] = []
    places: list[float] = []
    for number, name in enumerate(name for name in names if name in after):
        if variables is None and len(bars) >= _MOST_BARS:
            break
        places += [len(bars) + code + number / 2 for code in range(len(after[name]))]
        bars += [(name, state) for state in after[name]]
    ax = _axes(ax, 6.5, 1.1 + 0.27 * len(bars))
    sides = [("before", before, "0.72"), ("after", after, "C0")]
    for side, (label, found, color) in enumerate(sides if given is not None else sides[1:]):
        shift, height = (0, 0.8) if given is None else (0.4 * side - 0.2, 0.4)
        values = [float(found[name][state]) for name, state in bars]
        ax.barh(np.add(places, shift), values, height, color=color, label=f"{label} the evidence")
    if given is not None:
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
    ax.set_xlim(0, 1)
    labels = [f"{_short(name, 24)} = {_short(state, 24)}" for name, state in bars]
    return _finish_bars(ax, places, labels, "probability")


def terms(d: Distribution, given: Any = None, *, top: int = 15, ax: Axes | None = None) -> Axes:
    """Draw the terms that carry most of the probability, or most of that of some evidence.

    A factored term is named by the states that it favours most over the whole distribution.

    Args:
        d: a distribution.
        given: a dict of evidence. The bars are then the terms' responsibilities for it.
        top: the most terms to show.
        ax: the Matplotlib axes to draw on; by default, those of a new figure.

    Returns:
        The axes.

    Raises:
        ArgumentError: `d` is not a `Distribution` or has symbols, or another argument is invalid.
        VariableError: a variable or state is unknown.
        ZeroProbabilityError: `given` has probability 0.

    Cost: one call of `Evaluator.explain`, and one of `posteriors`.

    >>> from matplotlib import pyplot
    >>> ax = mp.plot.terms(mp.parse("1 + 8*x*y").normalize())
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['x=1, y=1', 'constant']
    >>> pyplot.close(ax.figure)
    """
    _names(d, None)
    check_count("top", top, optional=False)
    found, usual = d.compile("numpy").explain({} if given is None else given, top), d.posteriors()
    labels = [_describe(_factors(term), usual) for term in found["term"]]
    ax = _axes(ax, 9.5, 1 + 0.3 * len(labels))
    ax.barh(range(len(labels)), found["share"], color=np.where(found["share"] < 0, "C3", "C0"))
    return _finish_bars(ax, range(len(labels)), labels, "share of the probability")


def _factors(term: Polynomial) -> dict[str, dict[Any, Any]]:
    """For each variable in a term, the share of its total that each possible state has."""
    terms = term._terms.map_numbers(abs)
    found = Distribution._of(terms.divide(terms.total())).posteriors()
    names = (terms.scope.variables[position].name for position in terms.used())
    return {name: {state: p for state, p in found[name].items() if p} for name in names}


def _describe(factors: dict[str, Any], usual: dict[str, dict[Any, Any]]) -> str:
    marked = []
    for name, weights in factors.items():
        leads = {
            state: float(weight) - float(usual[name][state]) for state, weight in weights.items()
        }
        state = max(leads, key=leads.__getitem__)
        relation = "=" if len(weights) == 1 else "≈"
        marked.append((float(leads[state]), f"{_short(name, 18)}{relation}{_short(state, 18)}"))
    texts = [text for _, text in sorted(marked, key=lambda pair: -pair[0])]
    return ", ".join(texts[:3] + ["…"] * (len(texts) > 3)) or "constant"


def dependencies(
    d: Distribution,
    given: Given = None,
    *,
    variables: Variables | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mutual information of each pair of variables, as a heat map.

    Args:
        d: a distribution.
        given: an event or a dict of evidence to condition on.
        variables: those to show; by default the first 30.
        ax: the Matplotlib axes to draw on; by default, those of a new figure.

    Returns:
        The axes.

    Raises:
        ArgumentError: `d` is not a `Distribution` or has symbols, or another argument is invalid.
        VariableError: a variable or state is unknown.
        ZeroProbabilityError: `given` has probability 0.
        NotAnEventError: a polynomial given as an event is not 0/1-valued.
        LimitError: a pair has too many joint states, or the product with an event is too large.

    Cost: one call of `mutual_information` for each pair.

    >>> from matplotlib import pyplot
    >>> ax = mp.plot.dependencies(mp.parse("1 + 4*x*y").normalize())
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['x', 'y']
    >>> pyplot.close(ax.figure)
    """
    names = _names(d, variables)[: _MOST_VARIABLES if variables is None else None]
    values = np.full((len(names), len(names)), np.nan)
    for (row, first), (column, second) in combinations(enumerate(names), 2):
        values[row, column] = values[column, row] = d.mutual_information(first, second, given)
    ax = _axes(ax, 4.2 + 0.22 * len(names), 3 + 0.22 * len(names))
    highest = max(1e-6, float(np.nanmax(values, initial=0)))
    image = ax.imshow(values, cmap="Blues", vmin=0, vmax=highest)
    labels = [_short(name, 24) for name in names]
    ax.set_xticks(
        range(len(names)), labels, rotation=50, ha="right", rotation_mode="anchor", **_TEXT
    )
    ax.set_yticks(range(len(names)), labels, **_TEXT)
    ax.figure.colorbar(image, ax=ax, shrink=0.8, label="mutual information, nats")
    return ax


def learning_curve(
    d: Distribution | Report, setting: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw one of `report.curves`, with the chosen value marked.

    Args:
        d: a learned distribution, or its `Report`.
        setting: a key of `report.curves`; by default the first.
        ax: the Matplotlib axes to draw on; by default, those of a new figure.

    Returns:
        The axes.

    Raises:
        ArgumentError: `d` has no curves, or none for `setting`.

    Cost: linear in the points of the curve; nothing is fitted again.

    >>> from matplotlib import pyplot
    >>> d = mp.learn({"x": [0, 1, 1, 1]}, terms=mp.Factored(max_terms=1))
    >>> ax = mp.plot.learning_curve(d, "objective")
    >>> ax.get_xlabel()
    'EM step'
    >>> pyplot.close(ax.figure)
    """
    report = d.report if isinstance(d, Distribution) else d
    if not isinstance(report, Report) or not report.curves:
        raise ArgumentError("There is no curve to draw. Give a model that mp.learn has tuned.")
    setting = next(iter(report.curves)) if setting is None else setting
    check_choice("setting", setting, *report.curves)
    values, scores = zip(*report.curves[setting], strict=True)
    ax = _axes(ax, 5.5, 3.4)
    ax.plot(values, scores, "o-", markersize=4)
    if setting in report.choices:
        ax.axvline(float(report.choices[setting]), color="0.5", linestyle="--", label="chosen")
        ax.legend(frameon=False)
    if min(values) > 0 and max(values) >= 4 * min(values):
        ax.set_xscale("log", base=2)
        ax.xaxis.set_major_formatter("{x:g}")
    elif all(float(value).is_integer() for value in values):
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    training = setting == "objective"
    ax.set_xlabel("EM step" if training else setting)
    ax.set_ylabel("training objective per row" if training else "held-out log-likelihood per row")
    ax.spines[["top", "right"]].set_visible(False)
    return ax
