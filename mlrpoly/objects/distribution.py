"""The public distribution.

Its methods read each query and condition as evidence or as an event, and pass them to `inference/`.
A learned one also keeps its report and what a refit needs, and carries those through each rewrite.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, cast

import numpy as np

from mlrpoly.algebra import arithmetic, substitution
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_table_if_smaller
from mlrpoly.algebra.logic import as_sets, value_of
from mlrpoly.algebra.products import Factorization
from mlrpoly.algebra.scopes.labels import Label
from mlrpoly.algebra.scopes.variables import Variable, labels_beside_bins
from mlrpoly.base import limits
from mlrpoly.base.checks import check_amount, check_count
from mlrpoly.base.deadline import Deadline, OutOfTime
from mlrpoly.base.numbers.coefficients import (
    Coefficient,
    is_symbolic,
    log_abs,
    public,
)
from mlrpoly.errors import (
    ArgumentError,
    LimitError,
    VariableError,
    brief,
    listing,
    warn_of_impossible,
)
from mlrpoly.formats import saved
from mlrpoly.formats.display import distribution_html
from mlrpoly.inference import calibration, classes, independence, information, two_way, values
from mlrpoly.inference.evidence import Evidence, impossible, resolve
from mlrpoly.inference.queries import Queries
from mlrpoly.inference.routes import at_least_zero
from mlrpoly.objects import cases
from mlrpoly.objects.arguments import (
    Seed,
    VariableLike,
    Variables,
    check_once,
    generator,
    located,
    positions,
    require_numbers,
    state_probabilities,
    variable_key,
)
from mlrpoly.objects.evaluator import STATES_ADVICE, Evaluator
from mlrpoly.objects.polynomial import Polynomial, as_event, as_polynomial, is_operand
from mlrpoly.positivity import verdicts
from mlrpoly.recipe import Recipe
from mlrpoly.report import Report

if TYPE_CHECKING:
    import pandas as pd

Given: TypeAlias = Mapping[Any, Any] | Polynomial | None

_LOG_RATIOS = "(p.compile().log_prob(rows) - q.compile().log_prob(rows))"


class Distribution(Polynomial):
    """A polynomial known to be nonnegative and to sum to 1. `normalize` and `learn` make one.

    A query, and its `given`, is an event or a dict of evidence. In evidence a value is a state, a
    set or list of states, a `{state: likelihood}` dict, a `Range`, or None for unobserved. Exact
    coefficients give exact answers. Unless noted, a query costs one pass over the terms.

    >>> d = mp.parse("1 + x1 + x2 - x1*x3").normalize()
    >>> d.prob({"x2": 1}, given={"x1": 0})
    Fraction(2, 3)
    """

    _report: Report | None = None
    _refit_recipe: Recipe | None = None
    _origin: Form | None = None
    """The terms as they were learned, if they have since been calibrated or rewritten."""

    @classmethod
    def _learned(
        cls,
        terms: Form,
        report: Report | None,
        recipe: Recipe | None = None,
        origin: Form | None = None,
    ) -> Self:
        """Return a distribution that keeps how it was learned. The terms must already sum to 1."""
        made = cls._of(classes.numbered(terms) if recipe and recipe.keeps_ids else terms)
        vars(made).update(_report=report, _refit_recipe=recipe, _origin=origin)
        return made

    @classmethod
    def _from_saved(cls, model: saved.Model) -> Distribution:
        return cls._learned(model.terms, model.report, model.recipe, model.origin)

    @property
    def _fitted_terms(self) -> Form:
        return self._terms if self._origin is None else self._origin

    def _with(self, terms: Form) -> Self:
        """Return the same model in other terms, with its report and what a refit needs."""
        if terms is self._terms or not (self._report or self._refit_recipe):
            return super()._with(terms)
        recipe = self._refit_recipe and replace(self._refit_recipe, keeps_ids=False)
        return self._learned(terms, self._report, recipe, self._fitted_terms)

    @cached_property
    def _factors(self) -> Factorization | None:  # type: ignore[override]
        return Factorization.of_model(self._terms)

    def _rewritten(self, terms: Form) -> Self:
        return self if arithmetic.identical(terms, self._terms) else self._with(terms)

    def _renamed(self, names: dict[int, str]) -> Self:
        terms = substitution.rename(self._terms, names)
        origin = None if self._origin is None else substitution.rename(self._origin, names)
        return self._learned(terms, self._report, self._refit_recipe, origin)

    def _normalized(self, terms: Form) -> Distribution:
        if self._terms.has_negative():
            return self._with(terms)
        # Each term has only been scaled, so the recipe still describes it.
        return self._learned(terms, self._report, self._refit_recipe, self._origin)

    @property
    def report(self) -> Report | None:
        """What `learn` chose and how it went; None if the distribution was not learned."""
        return self._report

    def _repr_html_(self) -> str:
        return distribution_html(self._terms, self._report)

    def _saved(self) -> saved.Model:
        return saved.Model(self._terms, True, self._report, self._refit_recipe, self._origin)

    def _with_values(self, symbols: Mapping[Any, Any]) -> Polynomial:
        from mlrpoly.algebra import parameters

        if not all(parameters.is_allowed(symbol, value) for symbol, value in symbols.items()):
            return super()._with_values(symbols)
        return self._of(parameters.substituted(self._terms, symbols, keep_signs=True))

    def marginal(self, *variables: Variables) -> Distribution:
        """Keep these variables, and sum the others out.

        Args:
            *variables: the variables to keep, singly or in lists.

        Returns:
            The distribution of these variables, in this order and in the same form. Where its
            table is smaller than its terms, it is written as that table.

        Raises:
            VariableError: a variable is not in the scope.

        Cost: one pass over the terms.

        >>> mp.parse("1 + x1 + x2 - x1*x3").normalize().marginal("x1")
        3/7 + 1/7*x1
        """
        terms = self._queries.passes.marginal(self._positions(variables), Evidence())
        return self._of(as_table_if_smaller(terms))

    def condition(self, given: Given) -> Distribution:
        """Condition on evidence or on an event.

        Evidence never adds terms: where sets or likelihoods would, the result is factored.

        Args:
            given: an event, or a dict of evidence.

        Returns:
            The conditional distribution of the variables that evidence does not fix to one state.
            An event leaves all the variables in the scope.

        Raises:
            VariableError: a variable or state is unknown.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: an argument is of the wrong kind, or a likelihood is negative.
            LimitError: the product with an event has too many terms.

        Cost: one pass over the terms for evidence, and a product for an event.

        >>> mp.parse("1 + 4*x*y").normalize().condition({"y": 1})
        1/6 + 2/3*x
        """
        evidence, event = self._read(given)
        queries = self._queries if event is None else self._queries.within(event)
        return self._of(queries.passes.conditioned(evidence))

    def calibrate(self, margins: Mapping[Any, Any]) -> Distribution:
        """Adjust the distribution to known margins, by iterative proportional fitting (raking).

        Args:
            margins: `{variable: {state: share}}` or, for a Boolean, the share of 1. A state that is
                left out gets the share 0.

        Returns:
            The distribution with these margins that is nearest in Kullback-Leibler divergence. It
            has float coefficients and no more terms; expanded ones may turn factored. It keeps the
            report, and its refits are calibrated to the same margins.

        Raises:
            VariableError: a variable or state is unknown.
            NotADistributionError: a variable's shares are negative, or do not sum to 1.
            ArgumentError: the margins cannot be met, or there are symbols.

        Cost: a pass for each state in each sweep, of which there are usually some tens.

        >>> d = mp.parse("1 + 4*x*y").normalize().calibrate({"x": 0.5, "y": {0: 0.6, 1: 0.4}})
        >>> round(d.prob({"x": 1}), 6), round(d.prob({"y": 1}), 6)
        (0.5, 0.4)
        """
        scope = self._terms.scope
        given = {
            p: state_probabilities(scope.variables[p], row) for p, row in located(scope, margins)
        }
        if any(is_symbolic(share) for row in given.values() for share in row.values()):
            raise ArgumentError("The margins must be numbers, and some are symbolic.")
        shares = tuple(
            (p, tuple(float(row.get(code, 0)) for code in range(scope.sizes[p])))
            for p, row in given.items()
        )
        report, recipe = calibration.noted(self._report, self._refit_recipe, shares)
        terms = calibration.calibrated(self._queries, shares)
        return self._learned(terms, report, recipe, self._fitted_terms)

    def profiles(self) -> pd.DataFrame:
        """Tabulate P(state | term): for latent classes, what each class is like.

        Returns:
            A pandas frame with a row for each `(variable, state)` and a column for each term. The
            terms have the ids 0, 1, ..., largest first, as in `Evaluator.memberships`. The
            classes of a refit keep the ids that they had in its start.

        Raises:
            ArgumentError: there are symbols, minus signs or hidden trees, so the terms are no
                classes.

        Cost: linear in the terms times the states.

        >>> mp.parse("1 + 8*x*y").normalize().profiles().loc["x"]
        term     0    1
        state
        0      0.0  0.5
        1      1.0  0.5
        """
        from mlrpoly.tables.decoding import profile_frame

        classes.check_terms_are_classes(self._terms)
        engine = self._queries.engine("numpy")
        return profile_frame(
            self._terms.scope, engine.classes.profiles()[:, classes.by_size(engine)]
        )

    def residuals(self, table: Any, top: int | None = 10, weights: Any = None) -> pd.DataFrame:
        """List the cells of a table's two-way tables that the distribution misses most.

        A cell is the share of one state among the rows that have another. Rows with a gap in either
        column are left out of it. Among thousands of cells, chance alone gives z-scores near 4.

        Args:
            table: the training rows or new ones, as for `learn`. Columns that are no variables are
                skipped.
            top: the most cells to list, or None for all.
            weights: one for each row, or the name of a column. They are of the kind that the model
                was learned with, or else of the kind that they show, as for `learn`.

        Returns:
            A pandas frame with a row for each cell, the largest z-score in size first. It gives
            P(`variable` = `state` | `given` = `given_state`) in the `table` and in the `model`, the
            `rows` behind the table's share, and `z`, which is positive where the table has more.

        Raises:
            VariableError: a label is unknown, or fewer than two columns are variables.
            DataError: `table` cannot be read or is empty, or the weights are invalid.
            ArgumentError: there are symbols, `top` is no count, or the kind of the weights is in
                doubt.

        Cost: a few passes over the terms for each state, and rows times states squared.

        >>> d = mp.uniform(*mp.booleans("x y"))
        >>> d.residuals({"x": [0, 1] * 20, "y": [0, 1] * 20}, top=1).round(1)
          variable state given given_state  rows  table  model    z
        0        y     0     x           0  20.0    1.0    0.5  5.3
        """
        from mlrpoly.tables.decoding import cell_frame
        from mlrpoly.tables.encoding import encode
        from mlrpoly.tables.weights import Rows

        check_count("top", top)
        scope = self._terms.scope
        rows = Rows.read(table, weights, list(scope.positions))
        if len(shared := scope.positions.keys() & set(rows.frame.columns)) < 2:
            raise VariableError(
                f"Two-way tables need two columns that are variables, but the table has "
                f"{len(shared)}. The variables are {listing(scope.positions)}."
            )
        kind = self._refit_recipe and self._refit_recipe.weight_kind
        frame, counts, _ = rows.counted(kind if kind in ("counts", "sampling") else None)
        codes = encode(frame, scope, unknown_advice=" Make such cells missing, or drop their rows.")
        cells = two_way.worst_cells(self._queries.engine("numpy"), codes, counts, top)
        return cell_frame(scope, *cells)

    def _paired(self, other: object, variables: Any) -> tuple[Queries, Queries]:
        """Return queries on the marginals of both distributions, over the same scope.

        That scope is the named variables. If none is named, both must have the same variables.
        """
        if not isinstance(other, Distribution):
            raise ArgumentError(f"Give a Distribution, not {brief(other)}. Call normalize first.")
        own, theirs = self._terms.scope, other._terms.scope
        if not variables and (apart := own.positions.keys() ^ theirs.positions.keys()):
            raise VariableError(
                f"Only one of the distributions has {listing(sorted(apart))}. Name the variables "
                "to compare them on."
            )
        scope = own.only(self._positions(variables or self.variables))
        for side in (self, other):
            require_numbers(side._terms, "A divergence")
        first, second = (side.marginal(scope.variables)._terms for side in (self, other))
        return Queries(first), Queries(second.moved(scope))

    def kl_divergence(self, other: Distribution, *variables: Variables) -> float:
        """Compute the Kullback-Leibler divergence of this distribution from another.

        Args:
            other: the distribution in the denominator.
            *variables: the variables whose marginals are compared; by default, all.

        Returns:
            Σ p·log(p/q) in nats, as a float. It is inf if `other` rules out a possible case.

        Raises:
            VariableError: a variable is not in both, or has other states in one.
            ArgumentError: `other` is no distribution, or there are symbols.
            LimitError: the structure does not give it, and there are too many joint states.

        Cost: a pass for each joint state, unless both are products of tables with nothing hidden.

        >>> p, q = mp.parse("1 + 2*x").normalize(), mp.parse("x + ~x").normalize()
        >>> round(p.kl_divergence(q), 4)
        0.1308
        """
        with information.estimated_by(f"{_LOG_RATIOS}.mean()"):
            return information.kl_divergence(*self._paired(other, variables))

    def total_variation(self, other: Distribution, *variables: Variables) -> Coefficient:
        """Compute the total variation distance: the most by which an event's probability differs.

        Args:
            other: a distribution.
            *variables: the variables whose marginals are compared; by default, all.

        Returns:
            Half the sum of `abs(p - q)` over all cases, which is exact if both are.

        Raises:
            VariableError: a variable is not in both, or has other states in one.
            ArgumentError: `other` is no distribution, or there are symbols.
            LimitError: there are too many joint states.

        Cost: a pass for each joint state. It is #P-hard even for independent variables.

        >>> mp.parse("1 + 2*x").normalize().total_variation(mp.parse("x + ~x").normalize())
        Fraction(1, 4)
        """
        with information.estimated_by(f"(1 - np.exp(-{_LOG_RATIOS})).clip(0).mean()"):
            return public(information.total_variation(*self._paired(other, variables)))

    def compile(
        self,
        backend: Literal["auto", "numpy", "numba"] = "auto",
        *,
        extra: Literal["error", "ignore"] = "error",
        unknown: Literal["error", "sum-out"] = "error",
        threads: int | None = None,
    ) -> Evaluator:
        """Prepare for many queries, in float64.

        Args:
            backend: `"numpy"`, `"numba"`, or `"auto"` for Numba where that is installed.
            extra: `"ignore"` skips columns that are no variables, and `"error"` refuses them.
            unknown: `"sum-out"` treats a label never seen as missing, and such a number as the
                nearest that was seen. `"error"` refuses both.
            threads: how many to use; by default `NUMBA_NUM_THREADS` for Numba, and 1 for NumPy.

        Returns:
            An `Evaluator`.

        Raises:
            ArgumentError: a coefficient is symbolic, or an option is invalid.
            ImportError: `backend="numba"`, and Numba is missing or unusable.

        Cost: linear in the terms, once; Numba's kernels take seconds to compile on first use.

        >>> mp.parse("1 + 4*x*y").normalize().compile("numpy")
        <Evaluator: 2 expanded terms over 2 variables, backend='numpy'>
        """
        return Evaluator._of(self._queries, backend, extra, unknown, threads)

    # Probabilities, means, modes and samples

    @cached_property
    def _queries(self) -> Queries:
        return Queries(self._terms)

    def _read(self, known: Given) -> tuple[Evidence, Form | None]:
        """Return a query or a condition as (evidence, None), or else as (no evidence, an event)."""
        if known is None:
            return Evidence(), None
        if not isinstance(known, Mapping) and is_operand(known):
            return Evidence(), self._on_scope(as_event(known).inside)
        scope = self._terms.scope
        advice = STATES_ADVICE if self._report else ""
        return resolve(scope, located(scope, known), advice=advice), None

    def _on_scope(self, terms: Form) -> Form:
        """Move terms to this distribution's scope, which must hold every variable that they use."""
        for position in terms.used():
            self._terms.scope.position(terms.scope.variables[position])
        return terms.moved(self._terms.scope)

    def _simplest(self, given: Given) -> tuple[Evidence, Form | None]:
        """Do as `_read`, but turn an event into evidence if it only restricts single variables."""
        evidence, event = self._read(given)
        if event is not None and (sets := as_sets(event)) is not None:
            return Evidence({}, sets), None
        return evidence, event

    def _given(self, given: Given) -> tuple[Queries, Evidence]:
        """Return queries that are conditioned on any event in `given`, and the evidence left."""
        evidence, event = self._simplest(given)
        return self._queries if event is None else self._queries.within(event), evidence

    def _mean(self, query: Evidence, function: Form | None, given: Given) -> Coefficient:
        return self._queries.mean(query, function, *self._read(given))

    def prob(self, query: Mapping[Any, Any] | Polynomial, given: Given = None) -> Coefficient:
        """Compute P(query | given).

        Args:
            query: an event, or a dict of evidence.
            given: an event or a dict of evidence to condition on.

        Returns:
            The probability: exact for exact numbers, and a formula for symbols.

        Raises:
            VariableError: a variable or state is unknown.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: an argument is of the wrong kind, or a likelihood is negative.
            LimitError: the product of two events has too many terms.

        Cost: one pass over the terms for evidence, and one for each term of an event.

        >>> x, y = mp.booleans("x y")
        >>> d = (1 + 4 * x * y).normalize()
        >>> d.prob(x | y), d.prob({"x": 1}, given={"y": 1})
        (Fraction(7, 8), Fraction(5, 6))
        """
        return public(at_least_zero(self._mean(*self._read(query), given)))

    def log_prob(self, query: Mapping[Any, Any] | Polynomial, given: Given = None) -> Coefficient:
        """Compute the natural log of `prob`.

        Args:
            query: an event, or a dict of evidence.
            given: an event or a dict of evidence to condition on.

        Returns:
            A float that never underflows, and -inf for the impossible; for symbols, a formula.

        Raises:
            VariableError: a variable or state is unknown.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: an argument is of the wrong kind, or a likelihood is negative.
            LimitError: the product of two events has too many terms.

        Cost: one pass over the terms for evidence, and one for each term of an event.

        >>> round(mp.parse("1 + 4*x*y").normalize().log_prob({"x": 0}), 3)
        -1.386
        """
        value = at_least_zero(self._mean(*self._read(query), given))
        if is_symbolic(value):
            import sympy

            return sympy.log(value)
        return log_abs(value)

    def _positions(self, variables: Any) -> list[int]:
        return list(dict.fromkeys(positions(self._terms.scope, variables)))

    def posteriors(self, given: Given = None) -> dict[str, dict[Label, Coefficient]]:
        """Compute the posterior marginal of every variable.

        Args:
            given: an event or a dict of evidence to condition on.

        Returns:
            `{name: {state: probability}}` for each variable that evidence does not fix.

        Raises:
            VariableError: a variable or state is unknown.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: an argument is of the wrong kind, or a likelihood is negative.
            LimitError: the product with an event has too many terms.

        Cost: a few passes over the terms for all the variables together.

        >>> mp.parse("1 + 4*x*y").normalize().posteriors(given={"y": 1})
        {'x': {0: Fraction(1, 6), 1: Fraction(5, 6)}}
        """
        queries, evidence = self._given(given)
        variables = self._terms.scope.variables
        rows = queries.route(evidence).posteriors(evidence)
        pairs = ((variables[position], map(public, row)) for position, row in rows.items())
        return {v.name: dict(zip(v.states, row, strict=True)) for v, row in pairs}

    def expectation(
        self, function: Polynomial | Coefficient | str | Variable, given: Given = None
    ) -> Coefficient:
        """Compute the mean of a polynomial, or of a numeric variable.

        Args:
            function: a polynomial in this distribution's variables; a coefficient; or a
                variable or its name, for `mlrpoly.value` of it, in which a bin counts as its mean.
            given: an event or a dict of evidence to condition on.

        Returns:
            E[function | given], which is exact for exact numbers.

        Raises:
            VariableError: a variable or state is unknown.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: an argument is of the wrong kind, or a likelihood is negative.
            LimitError: the product of `function` and an event has too many terms.

        Cost: one pass over the terms for each term of `function`.

        >>> x, y = mp.booleans("x y")
        >>> (1 + 4 * x * y).normalize().expectation(x + y)
        Fraction(3, 2)
        """
        return public(self._mean(Evidence(), self._function(function, given), given))

    def _function(self, function: Polynomial | Coefficient | str | Variable, given: Given) -> Form:
        """Return a polynomial, or the value of a variable, as terms on this scope.

        A variable with labels beside its bins has a value only if `given` rules those out.
        """
        if isinstance(function, str | Variable):
            variable = self.variables[self._terms.scope.position(function)]
            labels = list(labels_beside_bins(variable))
            are_ruled_out = bool(labels) and not self.prob({variable.name: labels}, given)
            return self._on_scope(value_of(variable, skip_labels=are_ruled_out))
        function = bool(function) if isinstance(function, np.bool_) else function  # to be refused
        return self._on_scope(as_polynomial(function)._terms)

    def mode(self, given: Given = None, *, timeout: float | None = 60) -> dict[str, Label]:
        """Find the most probable explanation (MPE), exactly. Ties go the same way each time.

        Args:
            given: an event or a dict of evidence to condition on.
            timeout: seconds to search. None lifts the limit.

        Returns:
            `{name: state}`: the jointly most probable states of the variables not fixed.

        Raises:
            VariableError: a variable or state is unknown.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: there are symbols, a likelihood is negative, or an argument is invalid.
            LimitError: the time ran out; its `best` is the most probable assignment found, or None
                if none was found within an event. Or the product with an event is too large.

        Cost: NP-hard.

        >>> mp.parse("1 + 4*x*y").normalize().mode()
        {'x': 1, 'y': 1}
        """
        deadline = Deadline(timeout)
        evidence, event = self._simplest(given)
        terms = self._queries.passes.conditioned(evidence)
        require_numbers(terms, "mode")
        if (best := verdicts.mode(terms, event, deadline)) is None:
            raise impossible(terms.scope, Evidence())
        return best

    def sample(
        self,
        n: int = 1,
        given: Given = None,
        *,
        rng: Seed = None,
        within_bins: Literal["median", "draw"] = "median",
    ) -> pd.DataFrame:
        """Draw independent, exact samples of all the variables.

        Args:
            n: the number of rows.
            given: an event or a dict of evidence to condition on.
            rng: a seed or a NumPy generator. With None, each call differs.
            within_bins: a binned variable gets the `"median"` training value of its bin, or a
                `"draw"` between the bin's quantiles, which is whole if the training values were.

        Returns:
            A pandas frame with a column for each variable, in the types of the training columns.

        Raises:
            VariableError: a variable or state is unknown.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: there are symbols, a likelihood is negative, or an argument is invalid.
            LimitError: the sample has over 2·10^9 cells, or the product with an event is too large.

        Cost: linear in `n`, and vectorised over the rows.

        >>> mp.parse("x*~y").normalize().sample(2, rng=0)
           x  y
        0  1  0
        1  1  0
        """
        from mlrpoly.tables.decoding import bin_generator, decode

        check_count("n", n, least=0, optional=False)
        limits.check_draws(n, len(self._terms.scope))
        queries, evidence = self._given(given)
        random = generator(rng)
        draws = bin_generator(self._terms.scope, within_bins, random)
        return decode(self._terms.scope, queries.compiled.sample(n, evidence, random), draws)

    def crosstab(
        self, variable: VariableLike, by: Variables = (), given: Given = None
    ) -> pd.DataFrame:
        """Tabulate P(variable | by).

        Args:
            variable: the variable whose states are the columns.
            by: the variables whose joint states are the rows.
            given: an event or a dict of evidence that holds for the whole table.

        Returns:
            A pandas frame with a row for each case of `by`. An impossible case gets NaN, with one
            warning.

        Raises:
            VariableError: a variable or state is unknown, or a variable is named twice.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: an argument is of the wrong kind, or a likelihood is negative.
            LimitError: the table, or the product with an event, is too large.

        Cost: one pass over the terms for each cell.

        >>> mp.parse("1 + 4*x*y").normalize().crosstab("x", by="y")
        x    0    1
        y
        0  1/2  1/2
        1  1/6  5/6
        """
        from mlrpoly.tables.decoding import case_index, state_frame

        scope = self._terms.scope
        axes = positions(scope, [by, variable_key(variable)])
        variables = [scope.variables[position] for position in axes]
        *others, asked = variables
        check_once(variable.name for variable in variables)
        queries, evidence = self._given(given)
        route = queries.route(evidence, table=True)
        table, impossible_rows = route.conditional_table(axes, evidence)
        warn_of_impossible(impossible_rows, "get NaN")
        return state_frame(asked, table, case_index(others))

    # Entropy and dependence

    def _context(self, given: Given | Variables) -> tuple[list[int], Queries, Evidence]:
        """Read a `given` that may name variables, over all of whose states to condition.

        The result is the positions of those variables, followed by what `_given` returns.
        """
        is_column = isinstance(given, Integral) and str(given) in self._terms.scope.positions
        if given is None or (is_operand(given) and not is_column) or hasattr(given, "items"):
            return [], *self._given(cast(Given, given))
        return self._positions(given), self._queries, Evidence()

    def entropy(self, *variables: Variables, given: Given | Variables = None) -> float:
        """Compute the joint entropy of some variables.

        Args:
            *variables: the variables, singly or in lists; by default, all.
            given: evidence or an event; or, for the conditional entropy, a name, a `Variable` or a
                list of variables. A Boolean indicator z on its own is the event z = 1 here, but the
                variable in `independent`; `[z]` is the variable everywhere.

        Returns:
            The entropy in nats, as a float.

        Raises:
            VariableError: a variable or state is unknown.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: there are symbols, a likelihood is negative, or an argument is invalid.
            LimitError: there are too many joint states, or the product with an event is too large.

        Cost: a pass for each joint state, unless the structure gives the entropy.

        >>> round(mp.parse("1 + x").over("y").normalize().entropy("y"), 4)
        0.6931
        """
        context, queries, evidence = self._context(given)
        asked = self._positions(variables or self.variables)
        with information.estimated_by("-p.compile().log_prob(rows).mean()"):
            joint, known = information.entropies(queries, [asked + context, context], evidence)
        return max(0.0, joint - known)

    def mutual_information(
        self, first: Variables, second: Variables, given: Given | Variables = None
    ) -> float:
        """Compute the mutual information between two variables, or lists of them.

        Args:
            first: a variable or a list of variables.
            second: another.
            given: as for `entropy`: an indicator z is the event z = 1, and "z" or `[z]` gives the
                conditional mutual information. In `independent`, z is the variable.

        Returns:
            The mutual information in nats, as a float.

        Raises:
            VariableError: a variable or state is unknown.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: there are symbols, a likelihood is negative, or an argument is invalid.
            LimitError: there are too many joint states, or the product with an event is too large.

        Cost: one pass over the terms for each joint state of the named variables.

        >>> round(mp.parse("x*y + ~x*~y").normalize().mutual_information("x", "y"), 4)
        0.6931
        """
        context, queries, evidence = self._context(given)
        left, right = self._positions(first), self._positions(second)
        groups = [left + context, right + context, left + right + context, context]
        one, other, both, known = information.entropies(queries, groups, evidence)
        return max(0.0, one + other - both - known)

    def independent(
        self,
        first: Variables,
        second: Variables,
        given: Given | Variables = None,
        *,
        rtol: float = 1e-9,
        timeout: float | None = 60,
    ) -> bool:
        """Test whether two variables, or lists of them, are conditionally independent.

        Args:
            first: a variable or a list of variables.
            second: another, with no variable in common.
            given: variables, evidence or an event. A Boolean indicator z is the variable here, but
                the event z = 1 in `entropy` and `mutual_information`.
            rtol: for floats, the share of itself by which P(a, b | c) may differ from
                P(a | c)·P(b | c), however light the case c.
            timeout: seconds to search. None lifts the limit.

        Returns:
            Whether they are independent in every case of `given`; exact for exact coefficients.

        Raises:
            VariableError: a variable or state is unknown, or a variable is named twice.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: an argument is of the wrong kind or out of range.
            LimitError: the time ran out, or the two sides have too many joint states.

        Cost: a pass for each joint state; given many variables, quadratic in terms, or a search.

        >>> d = mp.parse("(1 + x*z) * (1 + y*z)").normalize()
        >>> d.independent("x", "y"), d.independent("x", "y", given=["z"])
        (False, True)
        """
        check_amount("rtol", rtol)
        deadline = Deadline(timeout)
        if isinstance(given, Polynomial):
            with suppress(VariableError):  # a Boolean indicator names its variable here
                given = variable_key(given)
        context, queries, evidence = self._context(given)
        sides = [self._positions(first), self._positions(second)]
        check_once(self._terms.scope.variables[p].name for p in (*sides[0], *sides[1], *context))
        try:
            return independence.independent(queries, sides, context, evidence, rtol, deadline)
        except OutOfTime:
            raise LimitError(
                "No dependence was found in time, and independence was not proven either. Give "
                "fewer variables in given, or raise timeout (None lifts it)."
            ) from None

    # Lists of values and of cases

    def distribution_of(
        self,
        function: Polynomial | Coefficient | str | Variable,
        name: str = "value",
        given: Given = None,
    ) -> Self:
        """Compute the distribution of a polynomial's value, such as that of a sum of dice.

        Args:
            function: a polynomial in this distribution's variables, or a numeric variable.
            name: the name of the new variable.
            given: an event or a dict of evidence to condition on.

        Returns:
            A distribution over one variable, whose states are the function's values in rising
            order. A value such as the Fraction 1/3 has the label "1/3". It is still that exact
            number in evidence, in `mlrpoly.value` and in frames.

        Raises:
            VariableError: a variable or state is unknown, or `name` is not a name.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: `function` holds symbols, or an argument is of the wrong kind.
            LimitError: too many partial sums differ, or no plan is found within the budget.

        Cost: for each term of the function, its number of values times the number of partial sums.

        >>> x, y = mp.booleans("x y")
        >>> mp.uniform(x, y).distribution_of(x + y, "heads")
        1/4*[heads=0] + 1/2*[heads=1] + 1/4*[heads=2]
        """
        Variable(name)  # so that a wrong name is refused before the work
        terms = self._function(function, given)
        return self._of(values.distribution_of(self._queries, terms, name, *self._simplest(given)))

    def variance(
        self, function: Polynomial | Coefficient | str | Variable, given: Given = None
    ) -> Coefficient:
        """Compute the variance of a polynomial, or of a numeric variable.

        Args:
            function: as for `expectation`. Where it is a binned variable, or a sum that holds a
                multiple of its value, the spread within the bins counts too.
            given: an event or a dict of evidence to condition on.

        Returns:
            Var[function | given], which is exact for exact numbers, and a formula for symbols.

        Raises:
            VariableError: a variable or state is unknown.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: an argument is of the wrong kind, or a likelihood is negative.
            LimitError: the function has too many values and its square too many terms.

        Cost: that of `distribution_of`, or else a pass for each pair of the function's terms.

        >>> die = mp.Variable("die", range(1, 7))
        >>> mp.uniform(die).variance(die)
        Fraction(35, 12)
        """
        terms = self._function(function, given)
        return public(values.variance(self._queries, terms, *self._simplest(given)))

    def _cases_of(self, variables: Any, given: Given) -> tuple[Queries, list[int], Evidence]:
        """Read the variables of a frame. By default they are all that evidence does not fix."""
        queries, evidence = self._given(given)
        scope = self._terms.scope
        if variables:
            positions = self._positions(variables)
        else:
            positions = [p for p in range(len(scope)) if p not in evidence.fixed]
        if scope.positions.get("probability") in positions:
            raise VariableError(
                'The frame has a column "probability", so no variable may have that name. Rename '
                "the variable first."
            )
        return queries, positions, evidence

    def to_frame(self, *variables: Variables) -> pd.DataFrame:
        """List every case of some variables with its probability.

        Args:
            *variables: the variables, singly or in lists; by default, all. Others are summed out.

        Returns:
            A pandas frame with a column for each variable, and a last column "probability". The
            last variable changes fastest. Exact probabilities are Fractions.

        Raises:
            VariableError: a variable is unknown, or is named "probability".
            LimitError: there are too many cases.

        Cost: up to one pass over the terms for each case.

        >>> mp.parse("1 + 4*x*y").normalize().to_frame("x")
           x probability
        0  0         1/4
        1  1         3/4
        """
        return cases.every_case(*self._cases_of(variables, None))

    def most_probable(
        self, k: int, *variables: Variables, given: Given = None, timeout: float | None = 60
    ) -> pd.DataFrame:
        """List the k most probable cases, exactly.

        Args:
            k: the number of cases. Fewer are listed if fewer are possible.
            *variables: the variables, singly or in lists. Others are summed out, which is marginal
                MAP. By default, they are all that evidence does not fix.
            given: an event or a dict of evidence to condition on.
            timeout: seconds to search. None lifts the limit.

        Returns:
            A frame like that of `to_frame`, best first. Its cases of equal probability come in the
            order of their states; where not all of those fit, which are listed is not promised.

        Raises:
            VariableError: a variable or state is unknown, or a variable is named "probability".
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: there are symbols, a likelihood is negative, or an argument is invalid.
            LimitError: the time ran out; its `best` is the frame of the first cases, as far as they
                were proven. Or the frame would have over 2^25 cells, or no plan is found within the
                budget.

        Cost: for a network, one pass and a little for each case. Otherwise NP-hard, as `mode` is.

        >>> mp.parse("1 + 4*x*y + x").normalize().most_probable(2)
           x  y probability
        0  1  1         3/5
        1  1  0         1/5
        """
        check_count("k", k, least=0, optional=False)
        deadline = Deadline(timeout)
        queries, positions, evidence = self._cases_of(variables, given)
        require_numbers(queries.terms, "most_probable")
        return cases.most_probable(queries, positions, evidence, k, deadline)
