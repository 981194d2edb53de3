"""The functions that make polynomials and distributions."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from mlrpoly.algebra import arithmetic, dense
from mlrpoly.algebra.coefficients import (
    Coefficient,
    add_all,
    as_coefficient,
    divide,
    exact,
    simplified,
)
from mlrpoly.algebra.conditionals import check_probabilities, conditional_cells
from mlrpoly.algebra.expanded import Monomials
from mlrpoly.algebra.labels import Label
from mlrpoly.algebra.scope import Scope
from mlrpoly.algebra.variables import Variable
from mlrpoly.errors import ArgumentError, DataError, brief, listing
from mlrpoly.files import as_path
from mlrpoly.formats import dimacs, parser, saved
from mlrpoly.objects.arguments import (
    VariableLike,
    Variables,
    declared_scope,
    distinct_scope,
    variable_key,
)
from mlrpoly.objects.distribution import Distribution
from mlrpoly.objects.polynomial import Polynomial, as_polynomial
from mlrpoly.positivity import verdicts


def booleans(names: str | Iterable[str]) -> tuple[Polynomial, ...]:
    """For each name, the indicator `[name=1]` of a variable with the states 0 and 1.

    >>> mp.booleans("rain, wet")
    (rain, wet)
    """
    listed = re.findall(r"[^\s,]+", names) if isinstance(names, str) else names
    return tuple(indicator(Variable(name), 1) for name in listed)


def indicator(variable: VariableLike, *states: Label) -> Polynomial:
    """The event that the variable has one of these states.

    >>> mp.indicator(mp.Variable("color", ["red", "green", "blue"]), "green", "blue")
    [color=green] + [color=blue]
    """
    scope = _one_variable(variable)
    literals = {scope.literal(0, state) for state in states}
    return Polynomial._of(Monomials(scope, {(literal,): 1 for literal in sorted(literals)}))


def indicators(variable: VariableLike) -> tuple[Polynomial, ...]:
    """The indicator of each state, in order."""
    scope = _one_variable(variable)
    return tuple(Polynomial._of(Monomials(scope, {(literal,): 1})) for literal in scope.literals(0))


def _one_variable(variable: VariableLike) -> Scope:
    return declared_scope(variable_key(variable))


def product(factors: Iterable[Polynomial | Coefficient]) -> Polynomial:
    """The product in factored form. Only factors in several variables are multiplied out.

    >>> x, y = mp.booleans("x y")
    >>> mp.product([1 + x, 2 + y])
    (~x + 2*x)*(2*~y + 3*y)
    """
    if not isinstance(factors, Iterable):
        raise ArgumentError(f"product takes a list of factors, not {brief(factors)}.")
    return Polynomial._of(arithmetic.factored_product([as_polynomial(f)._terms for f in factors]))


def parse(text: str, variables: Variables = (), *, exact: bool = False) -> Polynomial:
    """A polynomial from text such as `str` writes. Nothing is evaluated as code.

    A name that is not in `variables` is Boolean. With `exact`, 0.1 is read as 1/10. A weighted sum
    of one variable's indicators stays one factor of a product, so factored text stays factored.

    >>> color = mp.Variable("color", ["red", "green"])
    >>> mp.parse("(1 + x)**2 - 0.5*[color=red]*~x", variables=[color], exact=True)
    1 + 3*x - 1/2*[color=red]*~x
    """
    if not isinstance(text, str):
        raise ArgumentError(f"parse takes text, not {brief(text)}.")
    return Polynomial._of(parser.parse(text, declared_scope(variables), exact=exact))


def from_sympy(expression: Any, variables: Variables | None = None) -> Polynomial:
    """A polynomial from a SymPy expression, as `to_sympy` writes them.

    Symbols that belong to none of `variables` become part of the coefficients. Without
    `variables`, every symbol is a Boolean variable.

    >>> import sympy
    >>> t, x = sympy.symbols("t x")
    >>> mp.from_sympy(t * x**2 + 1, variables=["x"])
    1 + t*x
    """
    from mlrpoly.formats import symbolic

    scope = None if variables is None else declared_scope(variables)
    return Polynomial._of(symbolic.from_sympy(expression, scope))


def from_cnf(source: Any) -> Polynomial:
    """Theorem 2's polynomial over x1..xn: the number of false clauses, less 1/2.

    It is negative exactly at the models of the formula. `source` is a list of clauses, a PySAT
    `CNF`, or the path of a DIMACS file, compressed or not.

    >>> mp.from_cnf([[1, -2], [2]])
    -1/2 + ~x2 + ~x1*x2
    """
    is_path = isinstance(source, str | os.PathLike)
    formula = dimacs.read_dimacs(as_path(source)) if is_path else dimacs.listed_clauses(source)
    return Polynomial._of(dimacs.reduction(*formula))


def load(
    path: str | os.PathLike[str],
    check: bool = True,
    tolerance: float = 0,
    timeout: float | None = 60,
) -> Any:
    """The `Polynomial` or `Distribution` that `save` wrote, bit for bit. No code in the file runs.

    A distribution is proven to be one again, with the arguments of `normalize`.
    """
    model = saved.read(as_path(path))
    if not model.is_distribution:
        return Polynomial._of(model.terms)
    verdicts.confirm_distribution(model.terms, check=check, tolerance=tolerance, timeout=timeout)
    return Distribution._learned(model.terms, model.report)


def from_array(array: Any, variables: Variables, *, exact: bool = False) -> Polynomial:
    """The polynomial with these values: an axis per variable, and a term per nonzero cell.

    >>> mp.from_array([[0, 1], [2, 0]], mp.booleans("x y"))
    2*x*~y + ~x*y
    """
    scope = distinct_scope(variables)
    cells = np.asarray(array, dtype=None if isinstance(array, np.ndarray) else object)
    if cells.shape != tuple(scope.sizes):
        raise DataError(
            f"The array has the shape {cells.shape}, but the states of {listing(scope.positions)} "
            f"call for {tuple(scope.sizes)}. Give one axis for each variable, in order."
        )
    values = (as_coefficient(cell, exact=exact) for cell in cells.flat)
    return Polynomial._of(dense.from_cells(scope, values))


def conditional(
    variable: VariableLike, table: Any, given: Variables = (), *, exact: bool = False
) -> Polynomial:
    """A conditional probability table. With nothing given, the result is a `Distribution`.

    `table` maps each state of the given variable, or each tuple of states, to a row: a list in the
    order of the variable's states, or `{state: probability}`. Nested dicts and arrays also serve.
    Each row must be a distribution. With `exact`, 0.1 is read as 1/10.

    >>> rain, wet = mp.booleans("rain wet")
    >>> table = mp.conditional(wet, {0: [0.9, 0.1], 1: [0.3, 0.7]}, given=[rain], exact=True)
    >>> (mp.conditional(rain, [0.8, 0.2], exact=True) * table).normalize().prob(wet)
    Fraction(11, 50)
    """
    scope = distinct_scope([given, variable_key(variable)])
    terms = dense.from_cells(scope, conditional_cells(scope, table, exact=exact))
    return Distribution._of(terms) if len(scope) == 1 else Polynomial._of(terms)


def mixture(
    distributions: Iterable[Distribution], weights: Iterable[Coefficient] | None = None
) -> Distribution:
    """Σ weight·distribution, with equal weights by default.

    Each part is uniform on the variables that only the others have, so it keeps its weight.

    >>> x, y = mp.booleans("x y")
    >>> mp.mixture([x.normalize(), y.normalize()]).prob(x)
    Fraction(3, 4)
    """
    parts = list(distributions)
    if not parts or not all(isinstance(part, Distribution) for part in parts):
        raise ArgumentError(
            f"A mixture takes one or more distributions, not {brief(parts)}. Call normalize "
            "on each polynomial first."
        )
    shares = [divide(1, len(parts))] * len(parts) if weights is None else list(weights)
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
    return Distribution._of(arithmetic.sum_of(scaled, scope))
