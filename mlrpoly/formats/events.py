"""The formula that an event or a function was built from, as text that `parser` reads back."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.gates.expressions import ARITHMETIC, PRODUCT, SCALED, Node, shown_node
from mlrpoly.algebra.scopes.variables import Variable, is_boolean, numeric_values
from mlrpoly.base import limits
from mlrpoly.base.numbers.coefficients import divide, times
from mlrpoly.formats.text import NAME, Writer

_LONGEST = 50_000  # characters; formulas that share their parts can double at each step
_GLANCE = 240  # the most characters in a repr
_ASSOCIATIVE = ("all_of", "any_of", "xor")


def formula(terms: Form, *, short: bool = False) -> str | None:
    """Return the formula that built a nested event, or None if it has none that can be written.

    With `short`, only its start is given. Otherwise it is None where the parser would find it too
    long or too deep.
    """
    if not (node := shown_node(terms)).head:
        return None
    pieces, length = [], 0
    for piece, depth in _pieces(node):
        if piece is None:
            return None
        pieces.append(piece)
        length += len(piece)
        if short and length > _GLANCE:
            return "".join(pieces)[: _GLANCE - 4].rpartition(" ")[0] + " ..."
        if not short and (length > _LONGEST or depth >= limits.NESTING - 4):
            return None
    return "".join(pieces)


def _pieces(root: Node) -> Iterator[tuple[str | None, int]]:
    """Yield the text from left to right, each piece with its depth. None cannot be written."""
    stack: list[tuple[Node | str | None, int]] = [(root, 0)]
    while stack:
        item, depth = stack.pop()
        if not isinstance(item, Node):
            yield item, depth
        else:
            stack += ((part, depth + 1) for part in reversed(_parts(item)))


def _is_sum(node: Node) -> bool:
    """Return whether a node's text may need parentheses as the operand of a product."""
    if node.terms is None or not node.is_flat_or_leaf:
        return node.head in (*ARITHMETIC, PRODUCT)
    return not re.fullmatch(rf"{NAME}|[0-9.]+|value\({NAME}\)", _written(node.terms) or "")


def _parts(node: Node) -> list[Node | str | None]:
    """Return the texts and the operands of which a node's text consists."""
    if node.head == "variable":
        name = node.scope().variables[0].name
        return [name if re.fullmatch(NAME, name) else None]
    if not node.head and node.terms is not None and (own := shown_node(node.terms)).head:
        return [own]
    if node.head in (*ARITHMETIC, PRODUCT):
        return _arithmetic(node)
    if node.terms is not None and node.is_flat_or_leaf:
        return [_written(node.terms)]
    if node.head == "same":
        return [_same(*(v for operand in node.operands for v in operand.scope()))]
    if node.head == "~":
        [operand] = node.operands
        return ["~(", operand, ")"] if operand.is_flat_or_leaf else ["~", operand]
    if node.head in ("%", "//"):
        left, right = (["(", o, ")"] if _is_sum(o) else [o] for o in node.operands)
        return ["(", *left, f" {node.head} ", *right, ")"]
    if not node.head.isidentifier():
        return ["(", node.operands[0], f" {node.head} ", node.operands[1], ")"]
    parts: list[Node | str | None] = [str(node.count), ", "] if node.head == "at_least" else []
    waiting = list(reversed(node.operands))
    while waiting and len(parts) <= _LONGEST:
        operand = waiting.pop()
        if operand.head == node.head in _ASSOCIATIVE and not operand.is_flat_or_leaf:
            waiting += reversed(operand.operands)
        else:
            parts += [operand, ", "]
    return [f"{node.head}(", *parts[:-1], ")"] if len(parts) > 1 else [None]


def _arithmetic(node: Node) -> list[Node | str | None]:
    """Return the parts of a sum, a difference or a product, with the parentheses that it needs."""

    def enclosed(operand: Node) -> list[Node | str | None]:
        is_product = operand.head in (SCALED, PRODUCT)
        return ["(", operand, ")"] if _is_sum(operand) and not is_product else [operand]

    left, right = node.operands
    if node.head in ("+", "-"):
        return [left, f" {node.head} ", *enclosed(right)]
    if right.terms is not None and not right.head and not right.terms.scope:
        left, right = right, left  # A number comes first.
    if left.terms is not None and not left.head and not left.terms.scope:
        number = _written(left.terms)
        return [number and {"1": "", "-1": "-"}.get(number, f"{number}*"), *enclosed(right)]
    return [*enclosed(left), "*", *enclosed(right)]


def _written(terms: Form) -> str | None:
    """Return the terms as the text of an operand, or None if they are too many.

    Where the terms of one variable are a multiple of its value, they are written as `value(name)`.
    """
    if next(islice(terms.numbers(), _LONGEST // 10, None), None) is not None:
        return None
    writer, variables = Writer(), terms.scope.variables
    if terms.is_symbolic() or all(is_boolean(variables[position]) for position in terms.used()):
        return writer.polynomial(terms)
    rest, texts = [], []
    for own in arithmetic.grouped_by_variables(terms):
        used = own.used()
        text = _as_value(variables[used[0]], own.linear_form(used[0])) if len(used) == 1 else None
        if text:
            texts.append(text)
        else:
            rest.append(own)
    if rest or not texts:
        texts.append(writer.polynomial(arithmetic.sum_of(rest, terms.scope)))
    joined = "".join(f" - {t[1:]}" if t[0] == "-" else f" + {t}" for t in texts[1:])
    return texts[0] + joined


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


def _same(first: Variable, second: Variable) -> str | None:
    """Return the text of the event that two variables agree, if their names can be parsed."""
    names = first.name, second.name
    if not all(re.fullmatch(NAME, name) for name in names):
        return None
    if is_boolean(first) and is_boolean(second):
        return f"({first.name} == {second.name})"
    return f"same({first.name}, {second.name})"
