"""The functions that make polynomials and distributions."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from mlrpoly.algebra import arithmetic, dense
from mlrpoly.algebra.conditionals import check_probabilities, conditional_cells
from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.forms import FORMS
from mlrpoly.algebra.nested.lifting import FlatConditional
from mlrpoly.algebra.scopes.labels import Label
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable, find_code
from mlrpoly.base import limits
from mlrpoly.base.checks import as_list, check_choice, check_count
from mlrpoly.base.files import as_path
from mlrpoly.base.numbers.coefficients import Coefficient, add_all, as_coefficient, divide, exact
from mlrpoly.base.numbers.formulas import simplified
from mlrpoly.errors import ArgumentError, DataError, VariableError, brief, listing
from mlrpoly.formats import dimacs, parser
from mlrpoly.objects.arguments import (
    VariableLike,
    Variables,
    declared_scope,
    distinct_scope,
    flattened,
    is_named_number,
    one_variable,
    variable_key,
)
from mlrpoly.objects.distribution import Distribution
from mlrpoly.objects.polynomial import FormName, Polynomial, as_polynomial


def booleans(names: str | Iterable[str]) -> tuple[Polynomial, ...]:
    """Make Boolean variables, with the states 0 and 1.

    Args:
        names: a list of names, or one text with spaces or commas between them.

    Returns:
        A tuple with the indicator `[name=1]` for each name.

    Raises:
        ArgumentError: `names` is neither a list nor a text.
        VariableError: a name is empty, or is not text.

    Cost: linear in the names.

    >>> mp.booleans("rain, wet")
    (rain, wet)
    """
    if isinstance(names, str):
        names = re.findall(r"[^\s,]+", names)
    listed = as_list(names, "booleans", 'names, or a text such as "x y z"')
    return tuple(indicator(Variable(name), 1) for name in listed)


def indicator(variable: VariableLike, *states: Label) -> Polynomial:
    """Make the event that a variable has one of these states.

    Args:
        variable: the variable. A bare name is Boolean.
        *states: the states at which the event holds.

    Returns:
        A 0/1-valued polynomial with a term for each state. With no states, it is 0.

    Raises:
        VariableError: `variable` names no variable, or a state is unknown.

    Cost: linear in the variable's states.

    >>> mp.indicator(mp.Variable("color", ["red", "green", "blue"]), "green", "blue")
    [color=green] + [color=blue]
    """
    scope = one_variable(variable)
    if isinstance(variable, str) and any(find_code(scope.variables[0], s) is None for s in states):
        raise VariableError(
            f"A bare name such as {variable!r} is a Boolean, with the states 0 and 1. For other "
            f"states, give the variable: mp.indicator(model.variable({variable!r}), "
            f"{', '.join(map(brief, states))}), or mp.Variable({variable!r}, [...]) for a new one."
        )
    literals = {scope.literal(0, state) for state in states}
    return Polynomial._of(Monomials.of(scope, {(literal,): 1 for literal in sorted(literals)}))


def indicators(variable: VariableLike) -> tuple[Polynomial, ...]:
    """Make the indicator of each state of a variable.

    Args:
        variable: the variable. A bare name is Boolean.

    Returns:
        A tuple of polynomials, in the order of the states.

    Raises:
        VariableError: `variable` names no variable.

    Cost: linear in the states.

    >>> mp.indicators(mp.Variable("color", ["red", "green"]))
    ([color=red], [color=green])
    """
    scope = one_variable(variable)
    return tuple(
        Polynomial._of(Monomials.of(scope, {(literal,): 1})) for literal in scope.literals(0)
    )


def parameter(name: str, low: Coefficient = 0, high: Coefficient = 1) -> Any:
    """Make a symbol that is known to lie between two bounds; by default, a probability.

    Args:
        name: its name.
        low: the least value that it may take.
        high: the greatest.

    Returns:
        A SymPy symbol. Positivity is proven for all its values. Two of the same name and bounds
        are the same symbol.

    Raises:
        ArgumentError: `name` is empty, or the bounds are not finite numbers with `low` < `high`.

    Cost: constant, once SymPy is imported.

    >>> t, (x,) = mp.parameter("t"), mp.booleans("x")
    >>> (t * x + (1 - t) * ~x).normalize().prob(x)
    t
    """
    from mlrpoly.algebra import parameters

    return parameters.parameter(name, low, high)


def product(
    factors: Iterable[Polynomial | Coefficient],
    *,
    form: FormName | None = None,
    max_size: int | None = limits.SIZE,
) -> Polynomial:
    """Multiply many factors, and keep them apart.

    In factored form, only factors in several variables are multiplied out. In nested form none is:
    each becomes a table.

    Args:
        factors: polynomials or coefficients.
        form: that of the result. By default it is nested if any factor is, and otherwise factored.
        max_size: the most cells in the cliques of a nested product; by default, what `mp.budget`
            allows. None lifts the limit.

    Returns:
        The product. It is one factored term if each factor is in one variable, and one nested term
        if each is in a few.

    Raises:
        ArgumentError: `factors` is not a list of polynomials and coefficients, there is no such
            form, or `max_size` is not a count.
        VariableError: one name stands for two different variables.
        LimitError: flat factors multiply out to too many terms, or nested ones are too entangled.

    Cost: linear for one-variable or nested factors. With no gates and no zeros, it is planned too.

    >>> x, y, z = mp.booleans("x y z")
    >>> mp.product([1 + x, 2 + y])
    (~x + 2*x)*(2*~y + 3*y)
    >>> mp.product([1 + x * y, 1 + y * z], form="nested")
    table(x, y: {{1, 1}, {1, 2}})*table(y, z: {{1, 1}, {1, 2}})
    """
    factors = as_list(factors, "product", "factors")
    if form is not None:
        check_choice("form", form, *FORMS)
    check_count("max_size", max_size)
    parts = [as_polynomial(factor)._terms for factor in factors]
    return Polynomial._of(arithmetic.product(parts, form, max_size))


def parse(text: str, variables: Any = (), *, exact: bool = False) -> Polynomial:
    """Read a polynomial from text such as `str` writes. Nothing is evaluated as code.

    A weighted sum of one variable's indicators stays one factor of a product, so factored text
    stays factored.

    Args:
        text: the polynomial.
        variables: the declared variables, and any SymPy symbols that stand in the coefficients. A
            name that is not among them is a Boolean variable.
        exact: whether to read decimals as Fractions, so that 0.1 is 1/10.

    Returns:
        The polynomial, over `variables` and the other names in the text.

    Raises:
        ArgumentError: `text` is not text.
        DataError: the syntax is wrong.
        VariableError: a state is unknown, a variable that is not Boolean stands bare, or a name
            that is not declared is raised to a power.
        NotAnEventError: an operand of `~`, `&` or `|` is not 0/1-valued.
        LimitError: a product, a number or the nesting is too large.

    Cost: linear in the text for a sum of terms; products and powers of sums multiply out.

    >>> color = mp.Variable("color", ["red", "green"])
    >>> mp.parse("(1 + x)**2 - 0.5*[color=red]*~x", variables=[color], exact=True)
    1 + 3*x - 1/2*[color=red]*~x
    """
    if not isinstance(text, str):
        raise ArgumentError(f"parse takes text, not {brief(text)}.")
    declared = list(flattened(variables))
    symbols = [item for item in declared if is_named_number(item)]
    scope = declared_scope([item for item in declared if not is_named_number(item)])
    return Polynomial._of(parser.parse(text, scope, symbols, exact=exact))


def from_sympy(expression: Any, variables: Variables | None = None) -> Polynomial:
    """Read a polynomial from a SymPy expression, as `to_sympy` writes them.

    Args:
        expression: a SymPy expression or `Poly`, or a number. A formula of logic, or a relation,
            gives an event.
        variables: the scope. Symbols that belong to none of these become part of the coefficients.
            Without it, every symbol is a Boolean variable, unless `parameter` made it.

    Returns:
        The polynomial. A long product of one-variable sums stays factored.

    Raises:
        ArgumentError: the expression is not a polynomial in the variables, or a coefficient is not
            finite and real.
        VariableError: a symbol names a variable or a state, but is no indicator of `variables`. Or
            `variables` is left out, and a symbol does not look like a Boolean.
        DataError: the name of a symbol starts with `[`, and cannot be parsed.
        LimitError: a product, a power or the nesting is too large.

    Cost: a walk of the expression, in which products of sums in several variables multiply out.

    >>> import sympy
    >>> t, x = sympy.symbols("t x")
    >>> mp.from_sympy(t * x**2 + 1, variables=["x"])
    1 + t*x
    """
    from mlrpoly.formats import symbolic

    scope = None if variables is None else declared_scope(variables)
    return Polynomial._of(symbolic.from_sympy(expression, scope))


def from_cnf(source: Any, *, counting: bool = False) -> Polynomial:
    """Build a polynomial from a formula in conjunctive normal form.

    Args:
        source: a list of clauses, a PySAT `CNF`, or the path of a DIMACS file, compressed or not.
        counting: whether to build the event that all clauses hold, whose `total` counts the models.
            It is multiplied by the weights of any lines such as `c p weight -1 0.3 0`, exactly. A
            literal without a weight has 1 less that of its negation, or 1 if neither has one.
            PySDD's line `c weights` gives each variable's weights for true and for false.

    Returns:
        A polynomial over x1..xn. Without `counting` it is that of Theorem 2, the number of false
        clauses less 1/2, which is negative exactly at the models of the formula.

    Raises:
        DataError: the file is missing or malformed, weighs its clauses, asks for a projected count,
            or weighs its literals without `counting`; or a clause is not a list of nonzero whole
            numbers.
        ArgumentError: `counting` is not True or False.
        LimitError: there are over 1,000,000 variables, or the file unpacks to too much.

    Cost: linear in the variables and the literals.

    >>> mp.from_cnf([[1, -2], [2]])
    -1/2 + ~x2 + ~x1*x2
    >>> mp.from_cnf([[1, 2], [-1, 3]], counting=True).total()
    4
    """
    if not isinstance(counting, bool | np.bool_):
        raise ArgumentError(f"counting must be True or False, not {brief(counting)}.")
    if isinstance(source, str | os.PathLike):
        formula = dimacs.read_dimacs(as_path(source), counting=bool(counting))
    else:
        formula = dimacs.listed_clauses(source, counting=bool(counting))
    return Polynomial._of(dimacs.models(formula) if counting else dimacs.reduction(formula))


def from_array(array: Any, variables: Variables, *, exact: bool = False) -> Polynomial:
    """Build the polynomial that has these values.

    Args:
        array: an array or nested lists, with an axis for each variable, in the order of its states.
        variables: the variables, in the order of the axes. A bare name is Boolean.
        exact: whether to read floats as Fractions, so that 0.1 is 1/10.

    Returns:
        A polynomial with a term for each nonzero cell.

    Raises:
        DataError: the shape does not fit the variables.
        VariableError: an item names no variable, or a variable comes twice.
        ArgumentError: a cell is not a finite real coefficient.

    Cost: the number of cells times the number of variables.

    >>> mp.from_array([[0, 1], [2, 0]], mp.booleans("x y"))
    2*x*~y + ~x*y
    """
    scope = distinct_scope(variables)
    try:
        cells = np.asarray(array, dtype=None if isinstance(array, np.ndarray) else object)
    except ValueError as error:
        raise DataError(f"The array is not rectangular ({error}). Make its rows alike.") from error
    if cells.shape != tuple(scope.sizes):
        raise DataError(
            f"The array has the shape {cells.shape}, but the states of {listing(scope.positions)} "
            f"call for {tuple(scope.sizes)}. Give one axis for each variable, in order."
        )
    values = (as_coefficient(cell, exact=exact) for cell in cells.ravel())
    return Polynomial._of(dense.from_cells(scope, values))


def conditional(
    variable: VariableLike, table: Any, given: Variables = (), *, exact: bool = False
) -> Polynomial:
    """Build a conditional probability table (CPT).

    Args:
        variable: the variable whose distribution each row gives. A bare name is Boolean.
        table: maps each state of the given variable, or each tuple of states, to a row: a list in
            the order of the variable's states, or `{state: probability}`. Nested dicts and arrays
            also serve. A pandas frame or series is read by its labels, as `BayesNet.cpt` writes
            them. With nothing given, the table is one row.
        given: the parent variables. A bare name is Boolean.
        exact: whether to read each float as the decimal that it prints, so that 0.1 is 1/10.

    Returns:
        P(variable | given) as a polynomial. With nothing given, it is a `Distribution`.

    Raises:
        NotADistributionError: a row has a negative entry, or does not sum to 1.
        DataError: a row is absent or comes twice, or a row or key has the wrong length.
        VariableError: a state is unknown, or a variable comes twice.
        ArgumentError: an entry is not a finite real coefficient.
        LimitError: the table has over 2^24 cells or 64 axes.

    Cost: the number of cells times the number of variables.

    >>> rain, wet = mp.booleans("rain wet")
    >>> table = mp.conditional(wet, {0: [0.9, 0.1], 1: [0.3, 0.7]}, given=[rain], exact=True)
    >>> (mp.conditional(rain, [0.8, 0.2], exact=True) * table).normalize().prob(wet)
    Fraction(11, 50)
    """
    scope = distinct_scope([given, variable_key(variable)])
    cells = dense.from_cells(scope, conditional_cells(scope, table, exact=exact))
    terms = FlatConditional(cells, child=len(scope) - 1)
    return Distribution._of(terms) if len(scope) == 1 else Polynomial._of(terms)


def mixture(
    distributions: Iterable[Distribution], weights: Iterable[Coefficient] | None = None
) -> Distribution:
    """Mix distributions: Σ weight·distribution.

    Each part is uniform on the variables that only the others have, so it keeps its weight.

    Args:
        distributions: one or more distributions.
        weights: one for each, summing to 1. By default they are equal.

    Returns:
        A distribution over the union of the scopes.

    Raises:
        ArgumentError: there is no part, one is not a `Distribution`, or `weights` is not one number
            for each.
        NotADistributionError: a weight is negative, or they do not sum to 1.
        VariableError: one name stands for two different variables.

    Cost: linear in the terms of all the parts.

    >>> x, y = mp.booleans("x y")
    >>> mp.mixture([x.normalize(), y.normalize()]).prob(x)
    Fraction(3, 4)
    """
    parts = as_list(distributions, "mixture", "distributions")
    if not parts or not all(isinstance(part, Distribution) for part in parts):
        raise ArgumentError(
            f"A mixture takes one or more distributions, not {brief(parts)}. Call normalize "
            "on each polynomial first."
        )
    weights = [divide(1, len(parts))] * len(parts) if weights is None else weights
    shares = as_list(weights, "mixture", "weights")
    if len(shares) != len(parts):
        raise ArgumentError(f"There are {len(parts)} distributions but {len(shares)} weights.")
    shares = [as_coefficient(share) for share in shares]
    check_probabilities(shares, "The weights")
    terms = [part._terms for part in parts]
    if any(part.may_cancel() for part in terms):  # rounding could undo the proof of positivity
        terms, shares = [part.exact() for part in terms], [exact(share) for share in shares]
    scope = Scope(variable for part in terms for variable in part.scope)
    volume, total = scope.volume(), simplified(add_all(shares))
    scaled = [
        part.scale(divide(divide(share, total), volume // part.scope.volume()))
        for part, share in zip(terms, shares, strict=True)
    ]
    return Distribution._of(arithmetic.with_pooled_bins(arithmetic.sum_of(scaled, scope), scaled))
