"""Exports the question "is this polynomial ever negative?" as a formula for any SAT solver.

Each term becomes a weighted clause, and a network of adders bounds the weight of the false ones, so
that the models are the assignments with a value below 0.
"""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.scopes.labels import Label
from mlrpoly.base.deadline import NEVER
from mlrpoly.errors import ArgumentError, brief
from mlrpoly.positivity.cnf.encoding import bound_soft_clauses, encode_terms

if TYPE_CHECKING:
    from pysat.formula import CNF


class Encoding:
    """The result of `to_cnf`: a formula whose models are where a polynomial is negative.

    In a scope of Booleans, SAT variable i is the i-th variable, and higher ones are auxiliary.

    Attributes:
        cnf: the PySAT formula. `cnf.to_file(path)` writes DIMACS.

    >>> from pysat.solvers import Solver
    >>> with Solver(bootstrap_with=mp.parse("1 - x*y").to_cnf().cnf) as solver:
    ...     solver.solve()
    False
    """

    cnf: CNF

    def __init__(self, terms: Form) -> None:
        """Encode numeric terms. They are scaled to integers, so "negative" means "at most -1"."""
        from pysat.formula import CNF

        from mlrpoly.positivity.checker import steps_of

        objective, _ = steps_of(terms, NEVER).objective()
        slack = -1 - objective.lower_bound
        formula = self._formula = encode_terms(
            objective, max(0, slack), range(len(objective.scope))
        )
        if slack < 0:  # not every solver reads an empty clause
            formula.hard += [[formula.new()], [-formula.top]]
        bound_soft_clauses(formula, max(0, slack))
        self.cnf = CNF(from_clauses=formula.hard)
        self.cnf.nv = formula.top
        # The positions of the variables that stand for gates, which come last.
        self._gates = range(len(terms.scope), len(objective.scope))

    def decode(self, model: Iterable[int]) -> dict[str, Label]:
        """Turn a solver's model into an assignment.

        Args:
            model: the signed numbers that a SAT solver returns for `cnf`. A SAT variable left out
                counts as false.

        Returns:
            `{name: state}` for every variable. The polynomial is negative there.

        Raises:
            ArgumentError: `model` is not a list of whole numbers, or does not satisfy the clauses.

        Cost: linear in the model and the clauses.

        >>> from pysat.solvers import Solver
        >>> encoding = mp.parse("1 - x - y").to_cnf()
        >>> with Solver(bootstrap_with=encoding.cnf) as solver:
        ...     solver.solve(), encoding.decode(solver.get_model())
        (True, {'x': 1, 'y': 1})
        """
        scope = self._formula.scope
        numbers = list(model) if isinstance(model, Iterable) else []
        is_list = isinstance(model, Iterable) and all(isinstance(n, Integral) for n in numbers)
        true = {number for number in numbers if is_list and number > 0}
        if not is_list or not all(
            any((abs(k) in true) == (k > 0) for k in clause) for clause in self.cnf.clauses
        ):
            raise ArgumentError(
                f"{brief(model)} is not a model of the formula. Give the signed numbers that the "
                "solver returns for a satisfiable one."
            )
        codes = self._formula.decode(numbers)
        return scope.labelled({p: code for p, code in codes.items() if p not in self._gates})

    def __repr__(self) -> str:
        return f"<Encoding: {self.cnf.nv:,} variables, {len(self.cnf.clauses):,} clauses>"
