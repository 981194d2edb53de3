"""The choices that `learn` takes. A setting left as None is tuned on held-out rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Integral
from typing import Any, Literal

import numpy as np

from mlrpoly.base.checks import check_amount, check_choice, check_count
from mlrpoly.errors import ArgumentError, LimitError, brief
from mlrpoly.objects.arguments import as_mapping, check_once, flattened, variable_name

PAPER_TERMS = 7_000
MOST_PARENTS = 31  # NumPy's indexing takes no more axes
_LEAST_SMOOTHING = 1e-100

MOST = {"hidden_states": 512, "trees": 1024, "n_classes": 1000, "starts": 10_000, "restarts": 4096}
"""The largest value of each setting that costs time or memory however small the table is."""


def check_limits(settings: object) -> None:
    for name, most in MOST.items():
        if (value := getattr(settings, name, None) or 0) > most:
            raise LimitError(f"{name} is {brief(value)}, and the limit is {most:,}. Lower {name}.")


def _make_plain(settings: Any) -> None:
    """Replace the NumPy scalars among some frozen settings by Python's own."""
    for field in fields(settings):
        if isinstance(value := getattr(settings, field.name), np.generic):
            plain = float(value) if isinstance(value, np.floating) else value.item()
            object.__setattr__(settings, field.name, plain)


def _check_least(name: str, value: float | None, least: float) -> None:
    check_amount(name, value, optional=True)
    if value is not None and value < least:
        raise ArgumentError(f"{name} must be at least {least}, or None, not {value!r}.")


@dataclass(frozen=True)
class Factored:
    """Factored terms, as the average of several runs of smoothed EM.

    Each run fits a latent class model, with a term for each class. Any of the last four settings
    that is left as None is chosen by `learn`, on held-out rows.

    Args:
        max_terms: the most terms in all, or None for no such cap. Query time follows that number.
            The default allows fewer where the columns have over 512 states in all.
        size: the terms that each run fits. It is lowered where a term would give rows away. If it
            is left to tuning, the model is also made to agree with the two-way tables.
        restarts: the number of runs.
        smoothing: the pseudocounts that each term gets, in rows.
        temperature: at least 1. Above 1, it spreads each row's responsibilities over more terms.

    Raises:
        ArgumentError: a setting is out of range, or `size` times `restarts` is above `max_terms`.

    >>> table = {"x": [0, 0, 1, 1] * 5, "y": [0, 0, 1, 1] * 5}
    >>> mp.learn(table, terms=mp.Factored(max_terms=2)).form
    'factored'
    """

    max_terms: int | None = 4096
    _: KW_ONLY
    size: int | None = None
    restarts: int | None = None
    smoothing: float | None = None
    temperature: float | None = None

    def __post_init__(self) -> None:
        _make_plain(self)
        for name in ("max_terms", "size", "restarts"):
            check_count(name, getattr(self, name))
        _check_least("smoothing", self.smoothing, _LEAST_SMOOTHING)
        _check_least("temperature", self.temperature, 1)
        if self.max_terms is not None and (self.size or 1) * (self.restarts or 1) > self.max_terms:
            raise ArgumentError(
                f"size times restarts is above max_terms={self.max_terms}. Raise max_terms."
            )


@dataclass(frozen=True)
class HiddenTrees:
    """An average of hidden Chow-Liu trees, as nested terms: for local dependencies.

    In each tree, hidden variables emit the columns, and are linked as the columns' mutual
    information suggests. Any of the last three settings that is left as None is chosen by `learn`,
    on held-out rows; so are the epochs of EM.

    Args:
        max_size: the most that the model's `size` may be, or None for no such cap. Query time
            follows that number.
        hidden_states: the states of each hidden variable. It is lowered where a state would give
            rows away. If it is left to tuning, the model also agrees with the two-way tables.
        trees: the number of trees, each of which is one term unless two come out equal.
        smoothing: the pseudocounts that each hidden state gets in each of its tables, in rows. A
            column whose states have an order gets more, near the states that were seen.

    Raises:
        ArgumentError: a setting is out of range.

    >>> table = {"x": [0, 0, 1, 1] * 5, "y": [0, 0, 1, 1] * 5}
    >>> d = mp.learn(table, terms=mp.HiddenTrees(hidden_states=2, trees=3))
    >>> d.form, d.report.choices["trees"]
    ('nested', 3)
    """

    max_size: int | None = 2**22
    _: KW_ONLY
    hidden_states: int | None = None
    trees: int | None = None
    smoothing: float | None = None

    def __post_init__(self) -> None:
        _make_plain(self)
        for name in ("max_size", "hidden_states", "trees"):
            check_count(name, getattr(self, name))
        _check_least("smoothing", self.smoothing, _LEAST_SMOOTHING)


@dataclass(frozen=True)
class Classes:
    """Latent class analysis: a few factored terms of maximum likelihood, which can be read.

    See `Distribution.profiles` and `Evaluator.memberships`. The report gives the BIC, the AIC and
    the classification entropy.

    Args:
        n_classes: the number of classes. With None, it is the one of lowest BIC.
        starts: the runs of EM from random starts, of which the best is kept.

    Raises:
        ArgumentError: a setting is not a count.

    >>> table = {"x": [0, 0, 1] * 20, "y": [0, 0, 1] * 20, "z": [1, 1, 0] * 20}
    >>> mp.learn(table, terms=mp.Classes()).n_terms
    2
    """

    n_classes: int | None = None
    _: KW_ONLY
    starts: int = 20

    def __post_init__(self) -> None:
        _make_plain(self)
        check_count("n_classes", self.n_classes)
        check_count("starts", self.starts, optional=False)


@dataclass(frozen=True)
class Graph:
    """A Bayesian network, whose graph is learned unless you give it. `learn` returns a `BayesNet`.

    Where cells are missing, the fit is by EM. In a given graph, a variable with no column is
    hidden, and needs its states in `learn`'s `states`. A learned arc's direction is no claim about
    cause.

    Args:
        parents: `{name: its parents' names}`. A column that is not listed has no parents. With
            None, the graph is learned, under the last four arguments.
        smoothing: the pseudocount that is added to every cell of every table; 0 gives the maximum
            likelihood. With None, each table gets the one that suits its counts, and cases of the
            parents that would give rows away are pooled.
        max_size: the most cells in the junction tree, which sets the cost of every query. By
            default it is 2^18, or less for a small table or for many rows with gaps, but always
            enough for a tree.
        max_parents: the most parents of one variable.
        required: `(parent, child)` pairs that must be arcs.
        forbidden: `(parent, child)` pairs that must not be arcs. The opposite arc stays allowed.

    Raises:
        ArgumentError: an argument is not as described, the constraints contradict each other, or
            they come with `parents`.
        VariableError: an item names no variable, or a parent is named twice.

    >>> rows = {"rain": [0, 1] * 50, "wet": [0, 1] * 50, "monday": [0, 0, 1, 1] * 25}
    >>> mp.learn(rows, terms=mp.Graph(forbidden=[("wet", "rain")])).parents
    {'rain': (), 'wet': ('rain',), 'monday': ()}
    >>> table = {"rain": [0, 0, 1, 1], "wet": [0, 1, 1, 1]}
    >>> mp.learn(table, terms=mp.Graph({"wet": ["rain"]}, smoothing=0)).cpt("wet")
    wet     0    1
    rain
    0     0.5  0.5
    1     0.0  1.0
    """

    parents: Mapping[Any, Any] | None = None
    smoothing: float | None = None
    _: KW_ONLY
    max_size: int | None = None
    max_parents: int | None = None
    required: Collection[tuple[Any, Any]] = ()
    forbidden: Collection[tuple[Any, Any]] = ()

    def __post_init__(self) -> None:
        _make_plain(self)
        check_amount("smoothing", self.smoothing, optional=True)
        check_count("max_size", self.max_size)
        check_count("max_parents", self.max_parents, least=0)
        vars(self).update(
            {name: _arcs(name, vars(self)[name]) for name in ("required", "forbidden")}
        )
        if self.parents is None:
            self._check_constraints()
            return
        if self.required or self.forbidden or (self.max_size, self.max_parents) != (None, None):
            raise ArgumentError(
                "max_size, max_parents, required and forbidden guide the search for a graph, but "
                "parents gives the graph. Leave out one or the other."
            )
        given = as_mapping(self.parents, "parents").items()
        parents = {variable_name(c): tuple(map(variable_name, flattened(own))) for c, own in given}
        for own in parents.values():
            check_once(own)
        vars(self)["parents"] = parents

    def _check_constraints(self) -> None:
        for parent, child in sorted(set(self.required) & set(self.forbidden)):
            raise ArgumentError(
                f"The arc {parent!r} -> {child!r} is both required and forbidden. Keep one."
            )
        for child, count in Counter(child for _, child in self.required).items():
            if count > (most := most_parents(self)):
                raise ArgumentError(
                    f"{child!r} has {count} required parents, and max_parents is {most}. Require "
                    f"fewer{', or raise max_parents' * (most < MOST_PARENTS)}."
                )

    def __hash__(self) -> int:
        return hash((frozenset((self.parents or {}).items()), self.smoothing, self.required))


def most_parents(graph: Graph) -> int:
    return MOST_PARENTS if graph.max_parents is None else min(graph.max_parents, MOST_PARENTS)


def _arcs(name: str, given: Any) -> tuple[tuple[str, str], ...]:
    """Return (parent, child) pairs as names, in sorted order and each once."""
    is_listed = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    pairs = list(given) if is_listed else [given]
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ArgumentError(
            f"{name} must be a list of (parent, child) pairs, such as [('a', 'b')], not "
            f"{brief(given)}."
        )
    return tuple(sorted({(variable_name(parent), variable_name(child)) for parent, child in pairs}))


@dataclass(frozen=True)
class Grown:
    """Plain monomials, chosen by likelihood and not by frequency.

    Terms grow one indicator at a time, on rows drawn from a `Factored` fit of the table.

    Args:
        max_terms: the most terms. With None, only the library's limits apply.

    Raises:
        ArgumentError: `max_terms` is not a count.

    >>> table = {"x": [0, 0, 1, 1] * 5, "y": [0, 0, 1, 1] * 5}
    >>> mp.learn(table, terms=mp.Grown(max_terms=3)).n_terms <= 3
    True
    """

    max_terms: int | None = PAPER_TERMS

    def __post_init__(self) -> None:
        _make_plain(self)
        check_count("max_terms", self.max_terms)


@dataclass(frozen=True)
class ClosedPatterns:
    """Terms from the closed patterns (closed frequent itemsets) of the table.

    This is section 5.1 of the paper.

    Args:
        min_support: a number of rows if it is an int, and a share of them if it is a float. With
            None, it is tuned on held-out rows.
        max_terms: of more patterns than this, the constant included, the best-supported are kept.
            With None, all are.

    Raises:
        ArgumentError: `min_support` is neither an int from 1 nor a float in (0, 1], or `max_terms`
            is not a count.

    >>> table = {"x": [0, 0, 1, 1] * 5, "y": [0, 0, 1, 1] * 5}
    >>> d = mp.learn(table, terms=mp.ClosedPatterns(min_support=5), coefficients=mp.Approx())
    >>> d.n_terms
    3
    """

    min_support: int | float | None = None
    max_terms: int | None = PAPER_TERMS

    def __post_init__(self) -> None:
        _make_plain(self)
        check_count("max_terms", self.max_terms)
        check_amount("min_support", self.min_support, optional=True)
        support = self.min_support
        if support is not None and (
            not support or (support > 1 and not isinstance(support, Integral))
        ):
            raise ArgumentError(
                "min_support must be a number of rows (an int from 1) or a share of them (a float "
                f"above 0, up to 1), not {support!r}."
            )


@dataclass(frozen=True)
class FixedSize:
    """The constant, and the monomials in `k` variables.

    Args:
        k: the degree of the monomials.
        prune: the share of all possible such monomials to drop, the least supported first. With
            None, it is tuned on held-out rows.
        max_terms: of more terms than this, the constant included, the best-supported are kept.
            With None, all are.

    Raises:
        ArgumentError: `k` or `max_terms` is not a count, or `prune` is outside [0, 1).

    >>> table = {"x": [0, 0, 1, 1] * 5, "y": [0, 0, 1, 1] * 5}
    >>> mp.learn(table, terms=mp.FixedSize(k=2, prune=0), coefficients=mp.Approx()).degree
    2
    """

    k: int = 3
    prune: float | None = None
    max_terms: int | None = PAPER_TERMS

    def __post_init__(self) -> None:
        _make_plain(self)
        check_count("k", self.k, optional=False)
        check_amount("prune", self.prune, below=1, optional=True)
        check_count("max_terms", self.max_terms)


@dataclass(frozen=True)
class Approx:
    """Approx-MLR: the closed form of the paper's equation 6, in one pass over the rows.

    Raises: nothing.

    >>> d = mp.learn({"x": [0, 1, 1, 1]}, terms=mp.booleans("x"), coefficients=mp.Approx())
    >>> d.prob({"x": 1}) > 0.5
    True
    """


@dataclass(frozen=True)
class Exact:
    """Exact-MLR: coefficients of higher likelihood, from the Approx start.

    Args:
        early_stopping: if True, EM takes as many steps as score best on held-out rows. If False,
            `solver` runs to the optimum, which is sparse, overfits, and may give new rows
            probability 0.
        tol: the solver stops once the mean log-likelihood is proven within this of its optimum.
        solver: `"auto"`, or `"cvxopt"`, which is the paper's solver. That is far slower, and is
            licensed under the GPL.

    Raises:
        ArgumentError: `early_stopping` is no bool, `tol` is not a number from 0, `solver` is
            unknown, or `"cvxopt"` comes with early stopping.

    >>> optimum = mp.Exact(early_stopping=False)
    >>> d = mp.learn({"x": [0, 1, 1, 1]}, terms=mp.booleans("x"), coefficients=optimum)
    >>> round(d.prob({"x": 1}), 2)
    0.75
    """

    early_stopping: bool = True
    tol: float = 1e-6
    solver: Literal["auto", "cvxopt"] = "auto"

    def __post_init__(self) -> None:
        _make_plain(self)
        if not isinstance(self.early_stopping, bool):
            raise ArgumentError(
                f"early_stopping must be True or False, not {brief(self.early_stopping)}."
            )
        check_amount("tol", self.tol)
        check_choice("solver", self.solver, "auto", "cvxopt")
        if self.solver == "cvxopt" and self.early_stopping:
            raise ArgumentError(
                'solver="cvxopt" runs to the optimum, so it needs early_stopping=False. Early '
                "stopping always takes EM steps."
            )
