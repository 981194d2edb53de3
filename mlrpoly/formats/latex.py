"""Polynomials in LaTeX. Names and labels stay text, whatever characters they hold."""

from __future__ import annotations

import re
from typing import Any

from mlrpoly.algebra.scopes.labels import Label
from mlrpoly.algebra.scopes.variables import Variable, is_boolean
from mlrpoly.formats.text import Writer

# Each in math mode, between pieces of \text: MathJax and KaTeX differ on escapes inside one.
_SPECIAL = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\backslash{}",
    "^": r"\wedge{}",
    "~": r"\sim{}",
    "<": r"\lt{}",
    ">": r"\gt{}",
}


def _text(label: Label) -> str:
    printable = "".join(character if character.isprintable() else " " for character in str(label))
    pieces = re.split(r"([#$%&_{}\\^~<>])", printable)
    return "".join(_SPECIAL.get(piece) or rf"\text{{{piece}}}" for piece in pieces if piece)


class LatexWriter(Writer):
    """A `Writer` whose notation is LaTeX."""

    times = r"\,"
    ellipsis = r"\cdots"

    def name(self, variable: Variable) -> str:
        if symbol := re.fullmatch(r"([A-Za-z])_?([0-9]*)", variable.name):
            return f"{symbol[1]}_{{{symbol[2]}}}" if symbol[2] else symbol[1]
        return _text(variable.name)

    def hidden(self, number: int) -> str:
        return rf"\eta_{{{number}}}"

    def table(self, axes: list[str], cells: str) -> str:
        return rf"\left[{cells}\right]_{{{', '.join(axes)}}}"

    def conditional(self, child: str, given: list[str], cells: str) -> str:
        return self.table([rf"{child} \mid {', '.join(given)}" if given else child], cells)

    def gate(self, output: str, size: int, inputs: list[str], cells: str) -> str:
        return rf"\left[{output} = {cells}_{{{', '.join(inputs)}}}\right]"

    def braces(self, text: str) -> str:
        return f"({text})"

    def summed(self, hidden: list[str], text: str) -> str:
        return rf"\sum_{{{', '.join(hidden)}}} {text}"

    def indicator(self, variable: Variable, code: int) -> str:
        name = self.name(variable)
        if not is_boolean(variable):
            return rf"[{name}{{=}}{_text(variable.states[code])}]"
        return name if variable.states[code] else rf"\overline{{{name}}}"

    def decimal(self, digits: str) -> str:
        mantissa, _, exponent = digits.partition("e")
        return rf"{mantissa}\cdot 10^{{{int(exponent)}}}" if exponent else mantissa

    def fraction(self, above: str, below: str) -> str:
        return rf"\frac{{{above}}}{{{below}}}"

    def expression(self, value: Any) -> str:
        import sympy

        odd = {s: _text(s.name) for s in value.free_symbols if not re.fullmatch(r"\w+", s.name)}
        return str(sympy.latex(value, symbol_names=odd))

    def group(self, text: str) -> str:
        return rf"\left({text}\right)"

    def omitted(self, count: int) -> str:
        return rf"\cdots\ \text{{({count:,} terms)}}"
