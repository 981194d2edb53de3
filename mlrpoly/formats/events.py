"""The formula that an event was built from, as text that `parser` reads back."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.numbers.coefficients import divide, times
from mlrpoly.algebra.scopes.variables import Variable, is_boolean, numeric_values
from mlrpoly.base import limits
from mlrpoly.formats.text import NAME, Writer

_LONGEST = 50_000  # characters; formulas that share their parts can double at each step
_GLANCE = 240  # The most characters in a repr.
_ASSOCIATIVE = ("all_of", "any_of", "xor")


class EventText(NamedTuple):
    """The text of an event: `head(operands)`, or for a relation `(left head right)`.

    With an empty head, it is its one operand. `depth` counts how deeply calls are nested in it.
    """

    head: str
    operands: tuple[str, ...]
    depth: int = 0

    def __str__(self) -> str:
        if self.head in ("", "~"):
            return self.head + self.operands[0]
        if self.head.isidentifier():
            return f"{self.head}({', '.join(self.operands)})"
        return f"({f' {self.head} '.join(self.operands)})"

    def short(self) -> str:
        """Return the text, with its middle left out if it is long."""
        text = str(self)
        if len(text) <= _GLANCE:
            return text
        start, end = text[: _GLANCE - 70].rpartition(" ")[0], text[-60:].partition(" ")[2]
        return f"{start} ... {end}"


def applied(head: str, operands: Sequence[EventText | None]) -> EventText | None:
    """Return the text of `head` applied to the operands.

    The result is None if an operand has no text, or if the parser would find it too long or deep.
    """
    texts: list[str] = []
    depth = 0
    for operand in operands:
        if operand is None or (head == "~" and not operand.head):
            return None
        merged = head == operand.head and head in _ASSOCIATIVE
        texts += operand.operands if merged else [str(operand)]
        depth = max(depth, operand.depth if merged else operand.depth + 1)
    readable = texts and depth < limits.NESTING - 4 and sum(map(len, texts)) <= _LONGEST
    return EventText(head, tuple(texts), depth) if readable else None


def written(terms: Form) -> EventText | None:
    """Return the terms as the text of an operand, or None if they are symbolic or too many.

    Where the terms of one variable are a multiple of its value, they are written as `value(name)`.
    """
    if terms.cells() > _LONGEST // 10 or terms.is_symbolic():
        return None
    writer, variables = Writer(), terms.scope.variables
    if all(is_boolean(variables[position]) for position in terms.used()):
        return EventText("", (writer.polynomial(terms),))
    groups, rest, texts = defaultdict(list), [], []
    for term in terms.split():
        groups[tuple(term.used())].append(term)
    for used, parts in groups.items():
        own = arithmetic.sum_of(parts, terms.scope)
        text = _as_value(variables[used[0]], own.linear_form(used[0])) if len(used) == 1 else None
        if text:
            texts.append(text)
        else:
            rest += parts
    if rest or not texts:
        texts.append(writer.polynomial(arithmetic.sum_of(rest, terms.scope)))
    joined = "".join(f" - {t[1:]}" if t[0] == "-" else f" + {t}" for t in texts[1:])
    return EventText("", (texts[0] + joined,))


def _as_value(variable: Variable, weights: Sequence[object]) -> str | None:
    """Return `c*value(name)` if the weights are c times the variable's numbers, or else None."""
    values = numeric_values(variable)
    if values is None or sum(map(bool, values)) < 2 or not re.fullmatch(NAME, variable.name):
        return None
    scale = next(divide(w, v) for w, v in zip(weights, values, strict=True) if v)
    if [times(scale, value) for value in values] != list(weights):
        return None
    number = Writer().polynomial(arithmetic.constant(scale))
    return {"1": "", "1.0": "", "-1": "-"}.get(number, f"{number}*") + f"value({variable.name})"


def same(first: Variable, second: Variable) -> EventText | None:
    """Return the text of the event that two variables agree, if their names can be parsed."""
    names = first.name, second.name
    if not all(re.fullmatch(NAME, name) for name in names):
        return None
    return EventText("==" if is_boolean(first) and is_boolean(second) else "same", names, 1)
