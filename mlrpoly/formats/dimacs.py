"""Formulas in conjunctive normal form: from DIMACS files, from PySAT, or from lists.

Each gives two polynomials: one to decide it, and one to count its models.

Model counters add comments to DIMACS that change the question. `c p weight` gives a literal a
weight, PySDD's `c weights` gives them to all literals, and `c p show` asks for a count that is
projected on some variables. None is ever skipped in silence.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.base import limits
from mlrpoly.base.files import read_text
from mlrpoly.errors import DataError, LimitError, brief
from mlrpoly.networks.gates import GateBuilder, Signal
from mlrpoly.networks.tables import mask_table, table_of

_HEADER = re.compile(r"p\s+cnf\s+([0-9]{1,30})\s+([0-9]{1,30})(?:\s+0)?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[0-9]{1,30}")
_WEIGHT_LINE = re.compile(r"c\s+p\s+weight\b", re.IGNORECASE)
_WEIGHT = re.compile(r"[-+]?(?:\d+/0*[1-9]\d*|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,4})?)", re.ASCII)
_WEIGHTS_LINE = re.compile(r"c\s+weights\s+[-+.0-9]", re.IGNORECASE)
# "c ind" is ApproxMC's older way to ask for a projection.
_PROJECTION = re.compile(r"c\s+(?:p\s+show\b|ind(?=(?:\s+[0-9]+)+$))", re.IGNORECASE)


class Clauses(NamedTuple):
    """A formula over the variables 1 to `n_variables`.

    A literal is one of them, or its negative.
    """

    clauses: list[list[int]]
    n_variables: int
    weights: dict[int, Fraction]
    """By literal. If a literal has a weight, so does its negation."""


class _Comments:
    """What the comments of a formula ask of a model counter. `where` names a line in errors."""

    def __init__(self, *, counting: bool) -> None:
        self._counting = counting
        self._weights: dict[int, Fraction] = {}
        self._shown: set[int] = set()
        self._first_projection = self._list_of_weights = ""
        self._n_listed = 0

    def read(self, line: str, where: str) -> None:
        """Take note of a comment, if it is one of those that count."""
        if projection := _PROJECTION.match(line):
            words = line[projection.end() :].split()
            if not all(map(_NUMBER.fullmatch, words)):
                raise DataError(f"{where}: expected 'c p show <variables> 0', found {brief(line)}.")
            self._shown.update(abs(int(word)) for word in words)
            self._first_projection = self._first_projection or f"{where}: {brief(line)}"
        elif _WEIGHT_LINE.match(line):
            literal, weight, *rest = [*line.split()[3:], "", ""]
            if not _NUMBER.fullmatch(literal) or not int(literal) or "".join(rest) not in ("", "0"):
                raise DataError(
                    f"{where}: expected 'c p weight <literal> <number> 0', found {brief(line)}."
                )
            self._weigh(int(literal), weight, where)
        elif _WEIGHTS_LINE.match(line):
            weights = line.split()[2:]
            for place, weight in enumerate(weights):  # for true and for false, variable by variable
                self._weigh((place // 2 + 1) * (-1) ** place, weight, where)
            self._list_of_weights, self._n_listed = where, len(weights)

    def _weigh(self, literal: int, weight: str, where: str) -> None:
        if not self._counting:
            raise DataError(
                f"{where}: this comment weighs a literal. Give counting=True for the weighted "
                "count, or delete such comments."
            )
        if len(weight) >= 4000 or not _WEIGHT.fullmatch(weight):
            raise DataError(f"{where}: expected a number as the weight, found {brief(weight)}.")
        if self._weights.setdefault(literal, Fraction(weight)) != Fraction(weight):
            raise DataError(f"{where}: the literal {literal} has another weight already. Keep one.")

    def formula(self, clauses: list[list[int]], n_variables: int, source: object) -> Clauses:
        """Return the clauses with their weights, unless the comments do not fit them."""
        count = max(n_variables, _highest(clauses), *map(abs, self._weights), *self._shown)
        _check_variables(count)
        if self._first_projection and len(self._shown - {0}) < count:
            raise DataError(
                f"{self._first_projection} asks for a projected count, which is no sum of a "
                "polynomial. Delete such comments to work with all the variables."
            )
        if self._list_of_weights and self._n_listed != 2 * count:
            raise DataError(
                f"{self._list_of_weights}: expected two weights for each of {count:,} variables, "
                f"but found {self._n_listed:,} weights."
            )
        # A weight that stands alone is a probability, so its negation gets the rest.
        lone = {k: weight for k, weight in self._weights.items() if -k not in self._weights}
        for literal, weight in lone.items():
            if not 0 <= weight <= 1:
                raise DataError(
                    f"{source} gives the literal {literal} the weight {weight}, which is no "
                    f"probability, and its negation none. Add 'c p weight {-literal} <number> 0'."
                )
        return Clauses(clauses, count, self._weights | {-k: 1 - w for k, w in lone.items()})


def read_dimacs(path: Path, *, counting: bool) -> Clauses:
    """Return the formula of a file. Weights of literals are refused unless it is for `counting`."""
    comments = _Comments(counting=counting)
    clauses: list[list[int]] = [[]]
    declared = None
    if ".wcnf" in path.name.lower():
        raise _weighted(path)
    for number, text in enumerate(re.split(r"\r\n|\r|\n", read_text(path)), 1):
        line = text.strip()
        if line.startswith("%"):  # SATLIB's end mark, which a stray 0 follows
            break
        if not line or line[0] in "cC":
            comments.read(line, f"{path}, line {number}")
            continue
        if re.match(r"h\s|p\s+wcnf", line):
            raise _weighted(path)
        if line[0] in "pP" and declared is None and clauses == [[]]:
            if not (header := _HEADER.fullmatch(line)):
                raise DataError(
                    f"{path}, line {number}: expected 'p cnf <variables> <clauses>', found "
                    f"{brief(line)}."
                )
            declared = int(header[1]), int(header[2])
            _check_variables(declared[0])
            continue
        for word in line.split():
            if word == "c":
                break
            if not _NUMBER.fullmatch(word):
                raise DataError(
                    f"{path}, line {number}: expected a literal, found {brief(word)}. A clause is "
                    "whole numbers that end in 0."
                )
            if literal := int(word):
                clauses[-1].append(literal)
            else:
                clauses.append([])
    if not clauses[-1]:  # otherwise the last clause lacks its 0
        clauses.pop()
    if declared is None and not clauses:
        raise DataError(f"{path} holds neither a 'p cnf' line nor a clause.")
    if declared is not None:
        _check_against_header(path, clauses, *declared)
    elif all(len(clause) > 1 and clause[0] > 0 for clause in clauses):
        raise DataError(
            f"{path} has no 'p cnf' line, and every clause starts with a positive number, as the "
            "clauses of a weighted CNF do. If those numbers are literals, start the file with the "
            f"line 'p cnf {_highest(clauses)} {len(clauses)}'. If they are weights, delete them."
        )
    return comments.formula(clauses, declared[0] if declared else 0, path)


def _weighted(path: Path) -> DataError:
    return DataError(
        f"{path} is a weighted CNF, and from_cnf takes plain clauses. Read it with "
        "pysat.formula.WCNF, and give its hard or soft clauses."
    )


def _check_against_header(
    path: Path, clauses: list[list[int]], n_variables: int, n_clauses: int
) -> None:
    """Drop a last 0 that only marks the end, and refuse a file that has too few clauses."""
    if clauses[n_clauses:] == [[]]:
        clauses.pop()
    highest = _highest(clauses)
    _check_variables(highest)
    # A header that counts too few is only out of date, and every clause is still there to read.
    if len(clauses) < n_clauses:
        raise DataError(
            f"{path} declares {n_clauses:,} clauses but holds {len(clauses):,}, so it may have "
            "been cut short. Fetch it again or, if it is whole, change its header to "
            f"'p cnf {max(highest, n_variables)} {len(clauses)}'."
        )


def listed_clauses(source: Any, *, counting: bool) -> Clauses:
    """Return the formula of a PySAT object, or of a list of clauses."""
    # A Formula's `clauses` are those of its top connective only. Iterating gives them all.
    clauses = source if hasattr(source, "clausify") else getattr(source, "clauses", source)
    if not isinstance(clauses, Iterable) or getattr(source, "atmosts", None):
        raise DataError(f"Give a path, a PySAT CNF or a list of clauses, not {brief(source)}.")
    checked = []
    for number, clause in enumerate(clauses, 1):
        literals = list(clause) if isinstance(clause, Iterable) else [None]
        if not all(isinstance(k, Integral) and not isinstance(k, bool) and k for k in literals):
            raise DataError(
                f"Clause {number} is {brief(clause)}. A clause is a list of nonzero whole numbers, "
                "such as [1, -2]."
            )
        checked.append([int(literal) for literal in literals])  # type: ignore[arg-type]
    comments = _Comments(counting=counting)
    for number, line in enumerate(getattr(source, "comments", ()), 1):
        comments.read(line.strip(), f"The formula's comment {number}")
    return comments.formula(checked, getattr(source, "nv", 0), "The formula")


def _highest(clauses: list[list[int]]) -> int:
    return max((abs(literal) for clause in clauses for literal in clause), default=0)


def _check_variables(count: int) -> None:
    if count > limits.CNF_VARIABLES:
        raise LimitError(
            f"The formula has {brief(count)} variables, and the limit is {limits.CNF_VARIABLES:,}. "
            "Number its variables from 1 without gaps, or give it to a SAT solver directly."
        )


_SHORT_CLAUSE = 6  # up to this many literals make one table, and more make a chain of gates


def _scope(formula: Clauses) -> Scope:
    return Scope(Variable(f"x{number}") for number in range(1, formula.n_variables + 1))


def _falsifiable(formula: Clauses) -> Iterator[dict[int, int]]:
    """Yield for each clause the states, by position, at which it is false, if there are any."""
    for clause in map(set, formula.clauses):
        if not any(-literal in clause for literal in clause):
            yield {abs(literal) - 1: int(literal < 0) for literal in sorted(clause, key=abs)}


def reduction(formula: Clauses) -> Monomials:
    """Return the number of false clauses less 1/2, which is negative exactly at the models."""
    terms: list[tuple[tuple[int, ...], Any]] = [((), Fraction(-1, 2))]
    for states in _falsifiable(formula):
        terms.append((tuple(2 * position + code for position, code in states.items()), 1))
    return Monomials.collect(_scope(formula), terms)


def models(formula: Clauses) -> Nested:
    """Return the event that all clauses hold, times the weights of the literals."""
    builder, tables = GateBuilder(), []
    for states in _falsifiable(formula):
        if len(states) <= _SHORT_CLAUSE:
            allowed = np.ones((2,) * len(states), bool)
            allowed[tuple(states.values())] = False
            tables.append(mask_table(states, allowed))
        else:
            literals = (Signal(p, np.array([code, 1 - code])) for p, code in states.items())
            tables += builder.masks(builder.fold(np.bitwise_or, literals))
    # Whole numbers in the tables spare each step of a count a greatest common divisor.
    denominator = 1
    for variable in sorted(literal for literal in formula.weights if literal > 0):
        pair = formula.weights[-variable], formula.weights[variable]
        unit = math.lcm(*(weight.denominator for weight in pair))
        tables.append(table_of([variable - 1], [2], (int(weight * unit) for weight in pair)))
        denominator *= unit
    scale = Fraction(1, denominator) if denominator > 1 else 1
    return Nested.of_factors(_scope(formula), [*tables, *builder.gates.values()], scale)
