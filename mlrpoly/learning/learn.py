"""From a table to a distribution."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias, cast

import numpy as np

from mlrpoly.algebra.expanded import Monomial
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.scope import Scope
from mlrpoly.algebra.variables import Variable
from mlrpoly.errors import ArgumentError, brief, warn
from mlrpoly.learning.progress import Progress
from mlrpoly.learning.sample import Sample
from mlrpoly.learning.settings import (
    Approx,
    ClosedPatterns,
    Exact,
    Factored,
    FixedSize,
    Grown,
    HiddenTrees,
)
from mlrpoly.learning.whole import tuning_rows
from mlrpoly.objects.arguments import Seed, generator, located, variable_name
from mlrpoly.objects.distribution import Distribution
from mlrpoly.objects.polynomial import Polynomial, as_polynomial
from mlrpoly.report import Report

Finder: TypeAlias = Factored | HiddenTrees | Grown | ClosedPatterns | FixedSize


def learn(
    table: Any,
    *,
    terms: Finder | Literal["auto"] | Iterable[Polynomial] | None = None,
    coefficients: Approx | Exact | None = None,
    states: Mapping[Any, Iterable[Any]] | None = None,
    bins: int | Mapping[Any, int | Iterable[float]] | None = None,
    weights: Any = None,
    rng: Seed = 0,
    progress: bool | None = None,
) -> Distribution:
    """Learn a distribution over the columns of a table. A missing cell is summed out.

    Args:
        table: a pandas or Polars frame, an Arrow table, a list of dicts, a dict of columns, a 2-D
            array, whose columns are named x1, x2, ..., or a path. Parquet, Excel, Stata, SPSS and
            ARFF files go by their suffix, and all others to `read_csv`.
        terms: how to find the terms, by default `Factored()`, an average of latent class models.
            `"auto"` is the most accurate: it mixes those with `HiddenTrees()`. Or monomials: a
            list of them, or a way to find them.
        coefficients: for monomial terms, `Approx()` or the default, `Exact()`.
        states: `{column: states}`. Otherwise a categorical column's categories, in their order;
            otherwise the values seen, sorted.
        bins: `{column: count or edges}`, or one count for every numeric column that has more
            distinct values than that. Counts give bins of about equal weight.
        weights: one for each row, by position. Weight 2 counts as the row twice.
        rng: a seed or a NumPy generator. The default makes learning repeat.
        progress: whether to show a bar. By default one appears on a terminal or in a notebook,
            once the work has lasted a second.

    Returns:
        A `Distribution`, whose `report` says what was chosen.

    Raises:
        DataError: the table is unreadable or empty; a column has only gaps, looks continuous or
            like an identifier, or cannot be binned; or the weights are invalid.
        VariableError: `states`, `bins` or `terms` names an unknown column or state, or a cell is
            not among the declared states.
        ArgumentError: an option is invalid, or `coefficients` comes with terms other than
            monomials.
        LimitError: the settings call for too many terms, counts or weights.
        ImportError: the file's reader, or cvxopt, is needed and not installed.

    Cost: by default, distinct rows times columns times terms for each EM step of each run tried.

    >>> rows = [{"sky": "grey", "rain": True}] * 30 + [{"sky": "blue", "rain": False}] * 70
    >>> round(mp.learn(rows, terms=mp.Factored(max_terms=4)).prob({"rain": True}), 1)
    0.3
    """
    from mlrpoly.learning.training import read_sample  # so that `import mlrpoly` needs no pandas

    chosen = checked_terms(terms, coefficients)
    random = generator(rng)
    sample = read_sample(table, by_name(states), by_name(bins), weights)
    method = coefficients or Exact()
    with Progress(progress) as bar:
        return finished(*_fit(sample, chosen, method, random, bar), method)


def finished(terms: Form, report: Report, method: Approx | Exact | None) -> Distribution:
    if not report.converged and isinstance(method, Exact) and not method.early_stopping:
        warn(f"The solver stopped at a gap of {report.gap:.2g}, above tol={method.tol:g}.")
    return Distribution._learned(terms, report)


def _fit(
    sample: Sample,
    terms: Finder | str | list[Polynomial],
    method: Approx | Exact,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Form, Report]:
    # These load SciPy.
    from mlrpoly.learning.auto import learn_family
    from mlrpoly.learning.monomials import grown, learner

    if isinstance(terms, Factored | HiddenTrees | str):
        return learn_family(*tuning_rows(sample, rng), terms, rng, progress)
    if isinstance(terms, Grown):
        return grown.learn_grown(sample, terms, method, rng, progress)
    if isinstance(terms, ClosedPatterns):
        family = learner.closed_family(sample, terms)
    elif isinstance(terms, FixedSize):
        family = learner.fixed_size_family(sample, terms)
    else:
        family = learner.given_family(as_monomials(terms, sample.scope))
    return learner.learn_monomials(sample, family, method, rng, progress)


def by_name(argument: Any) -> Any:
    """A dict by variable with names for keys; any other argument as it is."""
    if not isinstance(argument, Mapping):
        return argument
    return {
        variable_name(key) if isinstance(key, Polynomial | Variable) else str(key): value
        for key, value in argument.items()
    }


def checked_terms(terms: Any, coefficients: Any) -> Finder | str | list[Polynomial]:
    if not isinstance(coefficients, Approx | Exact | None):
        raise ArgumentError(
            f"coefficients must be mp.Approx() or mp.Exact(), not {brief(coefficients)}."
        )
    terms = Factored() if terms is None else terms
    is_auto = isinstance(terms, str) and terms == "auto"
    if (is_auto or isinstance(terms, Factored | HiddenTrees)) and coefficients is not None:
        raise ArgumentError(
            "coefficients applies to monomials, and these terms are none. Leave it out, or "
            "give terms=mp.Grown(), mp.ClosedPatterns(), mp.FixedSize() or a list."
        )
    if is_auto or isinstance(terms, Finder):
        return cast(Finder | str, terms)
    if isinstance(terms, Polynomial):
        return [terms]
    if isinstance(terms, str | Mapping) or not isinstance(terms, Iterable):
        raise ArgumentError(
            'terms must be "auto", mp.Factored(), mp.HiddenTrees(), mp.Grown(), '
            f"mp.ClosedPatterns(), mp.FixedSize() or a list of polynomials, not {brief(terms)}."
        )
    return [as_polynomial(term) for term in terms]


def as_monomials(polynomials: list[Polynomial], scope: Scope) -> list[Monomial]:
    """Every monomial in these polynomials, matched to the columns by name and label."""
    return [
        tuple(sorted(scope.literal(*entry) for entry in located(scope, factors)))
        for polynomial in polynomials
        for _, factors in polynomial.expand().terms()
    ]
