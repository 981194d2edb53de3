"""Pictures of a distribution. Each function draws on `ax`, or on a new figure, and returns it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from mlrpoly.algebra.nested.directed import arc_gains
from mlrpoly.base.arrays import Array, Floats
from mlrpoly.base.checks import check_choice, check_count
from mlrpoly.errors import ArgumentError, LimitError, brief, missing_extra
from mlrpoly.objects.arguments import Variables, positions, require_numbers
from mlrpoly.objects.bayes_net import BayesNet
from mlrpoly.objects.distribution import Distribution, Given
from mlrpoly.objects.evaluator import Evaluator
from mlrpoly.objects.polynomial import Polynomial
from mlrpoly.report import Report

try:
    from matplotlib import colormaps, patches, pyplot, ticker
    from matplotlib.axes import Axes
    from matplotlib.path import Path
except ImportError as error:
    raise missing_extra("mlrpoly.plot", "matplotlib", "plot") from error

__all__ = ["dependencies", "learning_curve", "marginals", "network", "profiles", "terms"]

_MOST_BARS, _MOST_VARIABLES = 60, 30
_LETTERS_PER_INCH = 14
_MOST_NODES, _MOST_STATES = 150, 5
_BOX_WIDTH, _LINE = 1.5, 0.16  # in inches: a node of a network, and one line in it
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


def _shown_note(shown: int, count: int) -> str:
    """A second line for the label of an axis, if some variables are left out."""
    return f"\n{shown} of {count:,} variables; choose with variables=" if shown < count else ""


def _finish_bars(ax: Axes, places: Any, labels: list[str], title: str) -> Axes:
    ax.set_yticks(places, labels, **_TEXT)
    ax.set_xlabel(title)
    ax.margins(y=min(0.02, 0.5 / max(1, len(labels))))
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
    free, note = [name for name in names if name in after], ""
    for number, name in enumerate(free):
        if variables is None and len(bars) >= _MOST_BARS:
            note = _shown_note(number, len(free))
            break
        places += [len(bars) + code + number / 2 for code in range(len(after[name]))]
        bars += [(name, state) for state in after[name]]
    ax = _axes(ax, 6.5, 1.1 + 0.27 * len(bars))
    sides = [("before the evidence", before, "0.72"), ("after", after, "C0")]
    for side, (label, found, color) in enumerate(sides if given is not None else sides[1:]):
        shift, height = (0, 0.8) if given is None else (0.4 * side - 0.2, 0.4)
        values = [float(found[name][state]) for name, state in bars]
        ax.barh(np.add(places, shift), values, height, color=color, label=label)
    if given is not None:
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    ax.set_xlim(0, 1)
    labels = [f"{_short(name, 24)} = {_short(state, 24)}" for name, state in bars]
    return _finish_bars(ax, places, labels, "probability" + note)


def terms(d: Distribution, given: Any = None, *, top: int = 15, ax: Axes | None = None) -> Axes:
    """Draw the terms that carry most of the probability, or most of that of some evidence.

    A term is named by the states that set it furthest apart from the whole distribution, each with
    its probability in the term and overall. Where there are more terms than `top`, those that are
    set apart by the same state share one bar, since a learned model has many that are alike.

    Args:
        d: a distribution.
        given: a dict of evidence. The bars are then the terms' responsibilities for it.
        top: the most bars to show.
        ax: the Matplotlib axes to draw on; by default, those of a new figure.

    Returns:
        The axes.

    Raises:
        ArgumentError: `d` is not a `Distribution` or has symbols, or another argument is invalid.
        VariableError: a variable or state is unknown.
        ZeroProbabilityError: `given` has probability 0.

    Cost: one call of `Evaluator.explain`, and linear in the terms times the states.

    >>> from matplotlib import pyplot
    >>> ax = mp.plot.terms(mp.parse("1 + 8*x*y").normalize())
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['x=1, y=1', 'constant']
    >>> pyplot.close(ax.figure)
    """
    _names(d, None)  # refuses anything but a numeric distribution
    check_count("top", top, optional=False)
    evaluator, known = d.compile("numpy"), {} if given is None else given
    usual = np.array([float(p) for row in d.posteriors().values() for p in row.values()])
    if d.n_terms > top and not d._terms.has_negative():
        shares, table, counts = _grouped(evaluator, known, usual)
    else:
        found = evaluator.explain(known, top)
        shares, counts = found["share"].to_numpy(), np.ones(len(found), int)
        table = np.column_stack([_profile(term) for term in found["term"]])
    states = [
        f"{_short(v.name, 22)}={_short(state, 22)}" for v in d.variables for state in v.states
    ]
    labels = [
        _describe(states, d._terms.scope.owners, profile, usual)
        + (f"  [{count} terms]" if count > 1 else "")
        for profile, count in zip(table.T[:top], counts.tolist(), strict=False)
    ]
    ax = _axes(ax, 4 + 0.075 * max(map(len, labels)), 1.2 + 0.3 * len(labels))
    ax.barh(range(len(labels)), shares[:top], color=np.where(shares[:top] < 0, "C3", "C0"))
    title = "share of the probability"
    if len(shares) > top:
        title += f"\nthese bars hold {shares[:top].sum():.0%}"
    if any("% | " in label for label in labels):
        title += "\n(in the term | overall)"
    return _finish_bars(ax, range(len(labels)), labels, title)


def _grouped(evaluator: Evaluator, known: Any, usual: Floats) -> tuple[Floats, Floats, Array]:
    """Group the terms by the state that sets each furthest apart from the `usual` marginals.

    Return the (groups,) shares of the evidence, the (literals, groups) mean profiles, and the
    (groups,) counts of terms. The group with the largest share comes first.
    """
    engine, evidence = evaluator._engine, evaluator._evidence(known)
    engine.check_possible(evidence)
    shares, table = engine.responsibilities(evidence.weights()), engine.classes.profiles()
    shares, table = shares[shares > 0], table[:, shares > 0]
    groups = np.unique(_contrasts(table, usual[:, None]).argmax(axis=0), return_inverse=True)[1]
    totals = np.bincount(groups, shares).astype(float)
    means = np.array([np.bincount(groups, shares * row) for row in table]) / totals
    order = np.argsort(-totals, kind="stable")
    return totals[order], means[:, order], np.bincount(groups)[order]


def _profile(term: Polynomial) -> Floats:
    """The marginals of one term, without its signs."""
    terms = term._terms.map_numbers(abs)
    found = Distribution._of(terms.divide(terms.total())).posteriors()
    return np.array([float(p) for row in found.values() for p in row.values()])


def _contrasts(profile: Floats, usual: Floats) -> Floats:
    """Each state's part in the divergence of a profile from the usual one."""
    return np.asarray(profile * np.log(np.maximum(profile, 1e-300) / np.maximum(usual, 1e-300)))


def _describe(states: list[str], owners: list[int], profile: Floats, usual: Floats) -> str:
    """Return a term's label: up to three variables, each with the state that stands out most.

    Variables that are uniform in the term are left out. Each argument has one entry per literal.
    """
    even = 1 / np.bincount(owners)[owners]  # `owners` has the variable of each state
    varies = np.bincount(owners, np.abs(profile - even)) > 1e-9
    best: dict[int, str] = {}
    for k in np.argsort(-_contrasts(profile, usual), kind="stable").tolist():
        if varies[owners[k]] and profile[k]:
            odds = f" ({profile[k]:.0%} | {usual[k]:.0%})" if profile[k] < 1 - 1e-9 else ""
            best.setdefault(owners[k], states[k] + odds)
    return ", ".join(list(best.values())[:3]) or "constant"


def profiles(
    d: Distribution, *, variables: Variables | None = None, top: int = 8, ax: Axes | None = None
) -> Axes:
    """Draw `Distribution.profiles`: for each class, each variable's states as a stacked bar.

    Args:
        d: a distribution, usually one learned with `Classes`.
        variables: those to show; by default the first 30.
        top: the most classes to show, largest first.
        ax: the Matplotlib axes to draw on; by default, those of a new figure.

    Returns:
        The axes.

    Raises:
        ArgumentError: `d` is not a `Distribution`, has symbols or minus signs, or another argument
            is invalid.
        VariableError: a variable is unknown.

    Cost: one call of `Distribution.profiles`.

    >>> from matplotlib import pyplot
    >>> ax = mp.plot.profiles(mp.parse("1 + 8*x*y").normalize())
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['class 0: 67%', 'class 1: 33%']
    >>> pyplot.close(ax.figure)
    """
    check_count("top", top, optional=False)
    asked = _names(d, variables)
    names, table = asked[: _MOST_VARIABLES if variables is None else None], d.profiles()
    sizes = d.compile("numpy").memberships({}).iloc[0, :top]
    width = min(2.6, 11 / len(sizes))
    ax = _axes(ax, 1.6 + width * len(sizes), 1.2 + 0.3 * len(names))
    lefts = 1.08 * sizes.index  # each class is 1 wide, with a gap before the next
    for row, name in enumerate(names):
        parts, start = table.loc[name].iloc[:, :top], np.array(lefts)
        for code, (state, shares) in enumerate(zip(parts.index, parts.to_numpy(), strict=True)):
            shade = 0.12 + 0.78 * code / max(1, len(parts) - 1)
            ax.barh(row, shares, 0.8, start, color=colormaps["Blues"](shade), edgecolor="w", lw=0.4)
            style = {
                "ha": "center",
                "va": "center",
                "size": 7,
                "color": "k" if shade < 0.55 else "w",
                **_TEXT,
            }
            for middle, room in zip(
                start + shares / 2, shares * width * _LETTERS_PER_INCH, strict=True
            ):
                if room >= min(4, len(str(state))):
                    ax.text(middle, row, _short(state, int(room)), **style)
            start += shares
    ax.set_xticks(lefts + 0.5, [f"class {n}: {size:.0%}" for n, size in sizes.items()])
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    ax.margins(x=0.005)
    title = "share of each state, in their order" + _shown_note(len(names), len(asked))
    if len(sizes) < d.n_terms:
        title += f"\n{len(sizes)} of {d.n_terms:,} classes"
    return _finish_bars(ax, range(len(names)), [_short(name, 24) for name in names], title)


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
    asked = _names(d, variables)
    names = asked[: _MOST_VARIABLES if variables is None else None]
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
    ax.set_xlabel(_shown_note(len(names), len(asked)).strip())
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
    varied = "classes" if setting == "BIC" else setting
    if varied in report.choices:
        ax.axvline(float(report.choices[varied]), color="0.5", linestyle="--", label="chosen")
        ax.legend(frameon=False)
    if varied != "classes" and min(values) > 0 and max(values) >= 4 * min(values):
        ax.set_xscale("log", base=2)
        ax.xaxis.set_major_formatter("{x:g}")
    elif all(float(value).is_integer() for value in values):
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    scored = {"objective": "training objective per row", "BIC": "BIC (less is better)"}
    setting = "objective" if setting.endswith("_objective") else setting
    ax.set_xlabel("EM step" if setting == "objective" else varied)
    ax.set_ylabel(scored.get(setting, "held-out log-likelihood per row"))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _closest(
    nodes: Iterable[Any], links: list[Any], gaps: list[tuple[Any, Any, float]], most: float
) -> dict[Any, float]:
    """Place nodes on a line from 0 to `most`, so that the links are in total as short as can be.

    Each gap is two nodes, and how far the second must at least lie beyond the first. This is the
    linear program of Gansner and others, with a variable for each node and for each link's length.
    """
    from scipy import optimize, sparse

    places = {node: place for place, node in enumerate(nodes)}
    pairs = [*links, *(link[::-1] for link in links), *gaps]
    matrix = sparse.lil_array((len(pairs), len(places) + len(links)))
    for row, (first, second, *gap) in enumerate(pairs):
        matrix[row, [places[first], places[second]]] = 1, -1
        if not gap:
            matrix[row, len(places) + row % len(links)] = -1
    costs = [1e-3] * len(places) + [1] * len(links)  # The first keeps unlinked nodes near 0.
    limits = [0] * 2 * len(links) + [-gap for *_, gap in gaps]
    found = optimize.linprog(costs, matrix, limits, bounds=(0, most), method="highs-ds")
    return dict(zip(places, found.x.tolist(), strict=False))


def _layers(bn: BayesNet) -> tuple[list[list[Any]], list[list[Any]]]:
    """Lay the graph out in rows by Sugiyama's method, and return the rows and each arrow's path.

    A variable stands there as its position. An arrow that passes a row has a gap of its own in it,
    which is a tuple, so that it does not run behind a node.
    """
    parents = bn._terms.parents
    arcs = [(parent, child) for child, own in enumerate(parents) for parent in own]
    levels = _closest(range(len(parents)), arcs, [(*arc, 1) for arc in arcs], len(parents))
    depths: dict[Any, int] = {node: round(level) for node, level in levels.items()}
    paths, neighbours = [], defaultdict(list)
    for child, own in enumerate(parents):
        for parent in own:
            gaps = {(parent, child, d): d for d in range(depths[parent] + 1, depths[child])}
            depths |= gaps
            paths.append([parent, *gaps, child])
            for upper, lower in pairwise(paths[-1]):
                neighbours[upper].append(lower)
                neighbours[lower].append(upper)
    rows = [[n for n in depths if depths[n] == depth] for depth in range(max(depths.values()) + 1)]
    middles = {node: x for row in rows for node, x in _middles(row).items()}
    for row in rows * 8:  # each moves towards its neighbours, which removes most crossings
        row.sort(key=lambda node: np.mean([middles[n] for n in neighbours[node] or [node]]))
        middles |= _middles(row)
    return rows, paths


def _room(node: Any) -> float:
    return _BOX_WIDTH * (0.1 if isinstance(node, tuple) else 1.2)


def _middles(row: list[Any]) -> dict[Any, float]:
    """Return the middle of each node or gap in a row that is centred on 0, in inches."""
    widths = np.array(list(map(_room, row)))
    return dict(zip(row, widths.cumsum() - (widths + widths.sum()) / 2, strict=True))


def _draw_node(
    ax: Axes, left: float, top: float, name: str, chances: dict[Any, Any], is_given: bool
) -> float:
    """Draw a box with a bar for each of a variable's likeliest states, and return its height."""
    likeliest = sorted(chances, key=lambda state: -chances[state])[:_MOST_STATES]
    shown = [state for state in chances if state in likeliest]
    height = _LINE * (len(shown) + 1.5)
    box = patches.Rectangle((left, top), _BOX_WIDTH, height, fc="white", ec="0.3", lw=0.8, zorder=2)
    ax.add_patch(box)
    style = {"fontsize": 7, "va": "center", "zorder": 4, **_TEXT}
    title = _short(name, 20) + " …" * (len(shown) < len(chances))
    ax.text(left + _BOX_WIDTH / 2, top + 0.7 * _LINE, title, ha="center", weight="bold", **style)
    for line, state in enumerate(shown):
        y, chance = top + _LINE * (line + 1.3), float(chances[state])
        colour = "moccasin" if is_given else "lightblue"
        ax.add_patch(
            patches.Rectangle((left, y), _BOX_WIDTH * chance, 0.9 * _LINE, fc=colour, zorder=3)
        )
        ax.text(left + 0.04, y + _LINE / 2, _short(state, 16), **style)
        ax.text(left + _BOX_WIDTH - 0.04, y + _LINE / 2, f"{chance:.1%}", ha="right", **style)
    return height


def network(bn: BayesNet, given: Given = None, *, ax: Axes | None = None) -> Axes:
    """Draw a Bayesian network's graph, with the posterior of each variable in its node.

    An arrow is the wider, the more the network would lose without it.

    Args:
        bn: a network. Of a variable with over five states, the five likeliest are shown.
        given: an event or a dict of evidence. Variables that evidence fixes get another colour.
        ax: the Matplotlib axes to draw on; by default, those of a new figure.

    Returns:
        The axes.

    Raises:
        ArgumentError: `bn` is not a `BayesNet` or has symbols, or `given` is invalid.
        VariableError: a variable or state is unknown.
        ZeroProbabilityError: `given` has probability 0.
        NotAnEventError: a polynomial given as an event is not 0/1-valued.
        LimitError: the network has over 150 variables, or is too wide for the budget.

    Cost: about two calls of `posteriors`.

    >>> from matplotlib import pyplot
    >>> ax = mp.plot.network(mp.BayesNet([mp.conditional("rain", [0.8, 0.2])]))
    >>> [text.get_text() for text in ax.texts]
    ['rain', '0', '80.0%', '1', '20.0%']
    >>> pyplot.close(ax.figure)
    """
    if not isinstance(bn, BayesNet):
        raise ArgumentError(f"This plots a BayesNet, not {brief(bn)}. Open one with mp.BayesNet.")
    if len(_names(bn, None)) > _MOST_NODES:
        raise LimitError(
            f"A picture of over {_MOST_NODES} nodes cannot be read. Use plot.marginals with "
            "variables= instead."
        )
    posteriors, fixed = bn.posteriors(given), bn._simplest(given)[0].fixed
    (rows, paths), most_lines = _layers(bn), min(_MOST_STATES, max(bn._terms.scope.sizes)) + 1.5
    step = _LINE * (most_lines + 3)
    links = [link for nodes in paths for link in pairwise(nodes)]
    gaps = [(a, b, (_room(a) + _room(b)) / 2) for row in rows for a, b in pairwise(row)]
    widest = max(sum(map(_room, row)) for row in rows)
    middles = _closest([node for row in rows for node in row], links, gaps, widest)
    width = max(middles.values()) + 1.3 * _BOX_WIDTH
    ax, ends = _axes(ax, width, step * len(rows)), {}
    for depth, row in enumerate(rows):
        for node in row:
            middle, top, height = middles[node], step * depth, _LINE * most_lines
            if not isinstance(node, tuple):
                name, states = bn.variables[node].name, bn.variables[node].states
                certain = {state: code == fixed.get(node) for code, state in enumerate(states)}
                chances = posteriors.get(name, certain)
                height = _draw_node(ax, middle - _BOX_WIDTH / 2, top, name, chances, node in fixed)
            ends[node] = (middle, top), (middle, top + height)
    gains: dict[tuple[int, int], float] = {}
    with suppress(LimitError):  # A network without a small junction tree gets thin arrows.
        gains = arc_gains(bn._terms)
    for nodes in paths:
        line = Path([point for node in nodes for point in ends[node]][1:-1])
        share = gains.get((nodes[0], nodes[-1]), 0) / max([*gains.values(), 1e-12])
        style: Any = {"arrowstyle": "-|>", "mutation_scale": 9, "color": "0.4"}
        ax.add_patch(patches.FancyArrowPatch(path=line, linewidth=0.5 + 3 * share**0.5, **style))
    left = -0.65 * _BOX_WIDTH
    ax.set(xlim=(left, left + width), ylim=(step * len(rows) - 2 * _LINE, -_LINE))
    ax.set_axis_off()
    return ax
