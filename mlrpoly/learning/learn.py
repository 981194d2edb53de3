"""The function `learn`, which makes a distribution from a table.

It checks the options, reads the table into a `Sample`, and hands that to the learner that `terms`
names, or to `refits/` if there is a `start`. Every learner returns a `Fit`.
The helpers without an underscore also serve `mlrpoly.dask` and `mlrpoly.sklearn`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal, TypeAlias, cast

import numpy as np

from mlrpoly.algebra.flat.literals import Monomial
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.base.progress import Progress
from mlrpoly.errors import ArgumentError, VariableError, brief, suggestion
from mlrpoly.learning.settings import (
    Approx,
    Classes,
    ClosedPatterns,
    Exact,
    Factored,
    FixedSize,
    Graph,
    Grown,
    HiddenTrees,
    check_limits,
)
from mlrpoly.learning.shared.fit import Fit, fitted_model
from mlrpoly.learning.shared.sample import Sample
from mlrpoly.learning.two_way.notes import with_disagreement
from mlrpoly.objects.arguments import Seed, VariableLike, generator, located, variable_name
from mlrpoly.objects.distribution import Distribution
from mlrpoly.objects.polynomial import Polynomial, as_polynomial

Finder: TypeAlias = Factored | HiddenTrees | Classes | Graph | Grown | ClosedPatterns | FixedSize


def learn(
    table: Any,
    *,
    terms: Finder | Literal["auto"] | Iterable[Polynomial] | None = None,
    target: VariableLike | None = None,
    coefficients: Approx | Exact | None = None,
    states: Mapping[Any, Iterable[Any]] | None = None,
    bins: int | Mapping[Any, int | Iterable[float]] | None = None,
    weights: Any = None,
    weight_kind: Literal["counts", "sampling"] | None = None,
    start: Distribution | None = None,
    rng: Seed = 0,
    progress: bool | None = None,
) -> Distribution:
    """Learn a distribution over the columns of a table. A missing cell is summed out.

    Args:
        table: a pandas or Polars frame, an Arrow table, a list of dicts, a dict of columns, a 2-D
            array, whose columns are named x1, x2, ..., or a path. Parquet, Excel, Stata, SPSS and
            ARFF files go by their suffix, and all others to `read_csv`.
        terms: how to find the terms. The default takes seconds. It mixes `Factored()` with a few
            small `HiddenTrees()`, and makes the result agree with the table's two-way tables.
            `"auto"` does the same with larger trees, and is the most accurate. `Classes()` gives a
            few terms that can be read, and `Graph()` a Bayesian network. Or monomials: a list
            of them, or a way to find them.
        target: the column to predict. The result is still a joint distribution, so it predicts from
            any subset of the other columns, but it fits their relations to each other less well.
            `terms` may be `Factored(max_terms)`, to bound the size. `"auto"` changes nothing here.
        coefficients: for monomial terms, `Approx()` or the default, `Exact()`.
        states: `{column: states}`. Otherwise a categorical column's categories, in their order;
            otherwise the values seen, sorted.
        bins: `{column: count or edges}`, or one count for every numeric column that has more
            distinct values than that. Counts give bins of about equal weight. Any other numeric
            column whose values hardly repeat gets 8 bins, or 24 if there is a `target`, and more
            for its tails.
        weights: one for each row, by position; or the name of a column, which the model then
            leaves out.
        weight_kind: with `"counts"`, weight 2 counts as the row twice. With `"sampling"`, they are
            a survey's weights, of any scale, and the rows count as their effective sample size.
            With None, it is the kind of `start`, or what the weights show beyond doubt.
        start: a model whose variables, bins, settings, class ids and calibration are kept, and
            from whose weights EM starts. The result fits `table` alone, so to update a model, give
            the old rows with the new. `states` may add to its states. A `BayesNet` keeps its graph,
            and its variables that have no column are hidden.
        rng: a seed or a NumPy generator. The default makes learning repeat.
        progress: whether to show a bar. By default one appears on a terminal or in a notebook,
            once the work has lasted a second.

    Returns:
        A `Distribution`, whose `report` says what was chosen.

    Raises:
        DataError: the table is unreadable or empty; a column has only gaps, looks like an
            identifier, or cannot be binned; or the weights are invalid.
        VariableError: `states`, `bins`, `target` or `terms` names an unknown column or state, or a
            cell is not among the declared states.
        ArgumentError: an option is invalid, or `coefficients` comes with terms other than
            monomials, `target` with other terms than the above, or `start` with `terms`, `target`,
            `coefficients` or `bins`; the kind of the weights is in doubt; or `start` is of no
            learned family, or had weights that are now left out.
        LimitError: the settings call for too many terms, counts or weights, or the solver cannot
            reach its `tol`.
        ImportError: the file's reader, or cvxopt, is needed and not installed.

    Cost: by default, distinct rows times columns times terms for each EM step of each run tried.

    >>> rows = [{"sky": "grey", "rain": True}] * 30 + [{"sky": "blue", "rain": False}] * 70
    >>> round(mp.learn(rows, terms=mp.Factored(max_terms=4)).prob({"rain": True}), 1)
    0.3
    """
    # These load pandas.
    from mlrpoly.learning.shared.training import Training, with_empty_columns
    from mlrpoly.tables.weights import Rows, check_filled

    chosen = checked_terms(terms, coefficients if start is None else None)
    random = generator(rng)
    if start is not None:
        from mlrpoly.learning.refits.start import Start

        if any(option is not None for option in (terms, target, coefficients, bins)):
            raise ArgumentError(
                "start settles terms, target, coefficients and bins. Leave those out."
            )
        source = Start(start, by_name(states))
        training = source.read(Rows.read(table, weights, list(source.scope.positions)), weight_kind)
        sample = training.sample()
        with Progress(progress) as bar:
            fit = source.refitter(sample, random, bar)(sample, random)
        return finished(fit, training.weight_kind, sample)
    if target is not None and not takes_target(chosen):
        raise ArgumentError(
            "target chooses its own terms. Leave terms out, or give only mp.Factored(max_terms). "
            "Any other model can predict the column too, without target."
        )
    name = None if target is None else variable_name(target)
    rows = Rows.read(table, weights)
    check_filled(frame := rows.frame.drop(columns=list(rows.design)))
    if isinstance(chosen, Graph) and chosen.parents:
        frame = with_empty_columns(frame, _hidden(chosen.parents, list(frame), by_name(states)))
    training = Training.of(
        rows._replace(frame=frame), weight_kind, by_name(states), by_name(bins), target=name
    )
    sample = training.sample()
    with Progress(progress) as bar:
        if name is None:
            fit = _fit(sample, chosen, coefficients or Exact(), random, bar)
        else:
            from mlrpoly.learning.predictors.learner import learn_for_target

            given = chosen if isinstance(chosen, Factored) else Factored()
            fit = learn_for_target(sample, sample.scope.position(name), given, random, bar)
    return finished(fit, training.weight_kind, sample)


def takes_target(terms: object) -> bool:
    """Tell whether `learn`'s `terms` leave it free to fit a model for a target."""
    if isinstance(terms, Factored):
        return terms == Factored(terms.max_terms)
    return terms is None or (isinstance(terms, str) and terms == "auto")


def _hidden(parents: Mapping[str, Any], columns: list[str], states: Any) -> list[str]:
    """Return the variables of the graph that have no column. Their states must be declared."""
    named = dict.fromkeys(name for child, own in parents.items() for name in (*own, child))
    hidden = [name for name in named if name not in columns]
    for name in hidden:
        if not isinstance(states, Mapping) or name not in states:
            raise VariableError(
                f"The graph has {name!r}, but the table has no such column."
                f"{suggestion(name, columns)} If it is hidden, give its states, as in "
                f"states={{{name!r}: [0, 1]}}."
            )
    return hidden


def finished(fit: Fit, weight_kind: str, sample: Sample) -> Distribution:
    """Return a learner's result as a distribution, and complete its report and its recipe."""
    terms = fit.make_terms()
    report = with_disagreement(replace(fit.report, n_terms=len(terms)), terms, sample, fit.recipe)
    return fitted_model(terms, report, replace(fit.recipe, weight_kind=weight_kind))


def _fit(
    sample: Sample,
    terms: Finder | str | list[Polynomial] | None,
    method: Approx | Exact,
    rng: np.random.Generator,
    progress: Progress,
) -> Fit:
    """Run the learner that `terms` names.

    `method` says how to fit coefficients, and applies only to monomials.
    """
    # These load SciPy.
    from mlrpoly.learning.families.classes import learn_classes
    from mlrpoly.learning.graphs.learner import families_of, learn_graph
    from mlrpoly.learning.graphs.structure import learn_structure
    from mlrpoly.learning.models.whole import tuning_rows
    from mlrpoly.learning.monomials import grown, learner
    from mlrpoly.learning.pipeline.stacking import learn_average

    if isinstance(terms, Factored | HiddenTrees | str | None):
        return learn_average(*tuning_rows(sample, rng), terms, rng, progress)
    if isinstance(terms, Classes):
        return learn_classes(sample, terms, rng, progress)
    if isinstance(terms, Graph):
        if terms.parents is None:
            return learn_structure(sample, terms, rng, progress)
        families = families_of(terms.parents, sample.scope)
        return learn_graph(sample, families, terms.smoothing, rng, progress)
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
    """Return a dict that is keyed by variables with their names as keys. Leave all else as is."""
    if not isinstance(argument, Mapping):
        return argument
    return {
        variable_name(key) if isinstance(key, Polynomial | Variable) else str(key): value
        for key, value in argument.items()
    }


def checked_terms(terms: Any, coefficients: Any) -> Finder | str | list[Polynomial] | None:
    """Check `learn`'s `terms` and `coefficients`, each alone and both together.

    Return a settings object, the string "auto", a list of polynomials, or None for the default.
    """
    if not isinstance(coefficients, Approx | Exact | None):
        raise ArgumentError(
            f"coefficients must be mp.Approx() or mp.Exact(), not {brief(coefficients)}."
        )
    is_auto = isinstance(terms, str) and terms == "auto"
    if (
        is_auto or isinstance(terms, Factored | HiddenTrees | Classes | Graph | None)
    ) and coefficients is not None:
        raise ArgumentError(
            "coefficients applies to monomials, and these terms are none. Leave it out, or "
            "give terms=mp.Grown(), mp.ClosedPatterns(), mp.FixedSize() or a list."
        )
    if is_auto or isinstance(terms, Finder | None):
        check_limits(terms)
        return cast(Finder | str | None, terms)
    if isinstance(terms, Polynomial):
        return [terms]
    if isinstance(terms, str | Mapping) or not isinstance(terms, Iterable):
        raise ArgumentError(
            'terms must be "auto", mp.Factored(), mp.HiddenTrees(), mp.Classes(), mp.Grown(), '
            "mp.ClosedPatterns(), mp.FixedSize(), mp.Graph() or a list of polynomials, not "
            f"{brief(terms)}."
        )
    return [as_polynomial(term) for term in terms]


def as_monomials(polynomials: list[Polynomial], scope: Scope) -> list[Monomial]:
    """Return every monomial in the polynomials, matched to the columns by name and label."""
    return [
        tuple(sorted(scope.literal(*entry) for entry in located(scope, factors)))
        for polynomial in polynomials
        for _, factors in polynomial.expand().terms()
    ]
