"""Reading CNF formulas, and Theorem 2's polynomial of one."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fractions import Fraction
from numbers import Integral
from pathlib import Path
from typing import Any

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.base import limits
from mlrpoly.base.files import read_text
from mlrpoly.errors import DataError, LimitError, brief

_HEADER = re.compile(r"p\s+cnf\s+([0-9]{1,30})\s+([0-9]{1,30})(?:\s+0)?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[0-9]{1,30}")
# Comments that change the question: the model counting competition's, and ApproxMC's "c ind".
_COUNTING_LINE = re.compile(r"c\s+(?:p\s+(?:weight|show)\s|ind(?:\s+[0-9]+)+$)", re.IGNORECASE)


def read_dimacs(path: Path) -> tuple[list[list[int]], int]:
    """Return the clauses of a file, and the number of variables that it declares."""
    clauses: list[list[int]] = [[]]
    declared = None
    if ".wcnf" in path.name.lower():
        raise _weighted(path)
    for number, text in enumerate(re.split(r"\r\n|\r|\n", read_text(path)), 1):
        line = text.strip()
        if line.startswith("%"):  # SATLIB's end mark, which a stray 0 follows
            break
        if _COUNTING_LINE.match(line):
            raise DataError(
                f"{path}, line {number}: {brief(line)} gives a weight or a projection for model "
                "counting, which this polynomial would ignore. Delete such lines to ask only "
                "whether the formula can be satisfied."
            )
        if not line or line[0] in "cC":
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
        return _against_header(path, clauses, *declared)
    if all(len(clause) > 1 and clause[0] > 0 for clause in clauses):
        raise DataError(
            f"{path} has no 'p cnf' line, and every clause starts with a positive number, as the "
            "clauses of a weighted CNF do. If those numbers are literals, start the file with the "
            f"line 'p cnf {_highest(clauses)} {len(clauses)}'. If they are weights, delete them."
        )
    return clauses, 0


def _weighted(path: Path) -> DataError:
    return DataError(
        f"{path} is a weighted CNF, and from_cnf takes plain clauses. Read it with "
        "pysat.formula.WCNF, and give its hard or soft clauses."
    )


def _against_header(
    path: Path, clauses: list[list[int]], n_variables: int, n_clauses: int
) -> tuple[list[list[int]], int]:
    """Return the clauses and the declared variables, unless the file has too few clauses."""
    if clauses[n_clauses:] == [[]]:  # a 0 that only marks the end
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
    return clauses, n_variables


def listed_clauses(source: Any) -> tuple[list[list[int]], int]:
    """Return the clauses of a PySAT formula or a list, and how many variables it declares."""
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
    return checked, getattr(source, "nv", 0)


def _highest(clauses: list[list[int]]) -> int:
    return max((abs(literal) for clause in clauses for literal in clause), default=0)


def _check_variables(count: int) -> None:
    if count > limits.CNF_VARIABLES:
        raise LimitError(
            f"The formula has {brief(count)} variables, and the limit is {limits.CNF_VARIABLES:,}. "
            "Number its variables from 1 without gaps, or give it to a SAT solver directly."
        )


def reduction(clauses: list[list[int]], n_variables: int) -> Monomials:
    """Return the number of false clauses less 1/2, which is negative where the formula holds."""
    count = max(n_variables, _highest(clauses))
    _check_variables(count)
    scope = Scope(Variable(f"x{number}") for number in range(1, count + 1))
    terms: list[tuple[tuple[int, ...], Any]] = [((), Fraction(-1, 2))]
    for clause in map(set, clauses):
        if not any(-literal in clause for literal in clause):  # otherwise it is never false
            terms.append((tuple(sorted(2 * (abs(k) - 1) + (k < 0) for k in clause)), 1))
    return Monomials.collect(scope, terms)
