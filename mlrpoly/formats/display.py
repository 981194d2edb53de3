"""How much of a polynomial is shown: all of it, a screenful, a glance, or a notebook's summary.

Whatever is left out is marked with "...", which the parser refuses. The summary computes nothing,
and escapes names.
"""

from __future__ import annotations

from mlrpoly.algebra.form import Form
from mlrpoly.errors import listing
from mlrpoly.formats.events import formula
from mlrpoly.formats.latex import LatexWriter
from mlrpoly.formats.text import Writer
from mlrpoly.report import Report, html_table

_SCREEN = 2000  # characters


def full(terms: Form) -> str:
    """Return the text that the parser reads back."""
    return formula(terms) or Writer().polynomial(terms)


def screenful(terms: Form) -> str:
    """Return the full text if it fits on a screen, and otherwise a glance and how to see it all."""
    text = formula(terms)
    if text is None and terms.written_cells() < _SCREEN:
        text = Writer().polynomial(terms)
    if text is not None and len(text) <= _SCREEN:
        return text
    count = len(terms.scope)
    return f'{glance(terms)} ... (shortened; {count:,} variables; f"{{p:full}}" is the whole text)'


def glance(terms: Form) -> str:
    """Return the start of the formula, or the first terms with rounded numbers.

    A large model, whose first numbers tell nothing, gets a summary. Nothing is planned.
    """
    if not (text := formula(terms, short=True)) and _is_large_model(terms):
        return (
            f"<{terms.form} polynomial: {len(terms):,} terms over {len(terms.scope):,} variables>"
        )
    text = text or Writer(short=True).polynomial(terms)
    if len(text) <= _SCREEN - 200:
        return text
    return f"{text[: _SCREEN // 2]} ... ({len(terms):,} terms)"


def _is_large_model(terms: Form) -> bool:
    """Return whether terms of floats fill more than a screen, and are long on average."""
    return terms.written_cells() >= max(_SCREEN, 8 * len(terms)) and terms.has_floats()


def latex(terms: Form) -> str | None:
    """Return a glance in LaTeX, or None where the plain text reads better."""
    if formula(terms, short=True) or _is_large_model(terms):
        return None
    text = LatexWriter(short=True).polynomial(terms)
    return f"${text}$" if len(text) <= 2 * _SCREEN else None


_MOST_VARIABLES = 12
_MOST_CHARACTERS = 400


def distribution_html(terms: Form, report: Report | None) -> str:
    scope, text = terms.scope, Writer(short=True).polynomial(terms)
    lines = [(v.name, listing(v.states, 6)) for v in scope.variables[:_MOST_VARIABLES]]
    if len(scope) > _MOST_VARIABLES:
        lines.append(("…", f"and {len(scope) - _MOST_VARIABLES:,} more"))
    if len(text) <= _MOST_CHARACTERS:
        lines.append(("P", text))
    title = f"Distribution: {len(terms):,} {terms.form} terms over {len(scope):,} variables"
    details = report and f"<details><summary>Report</summary>{report._repr_html_()}</details>"
    return html_table(title, lines) + (details or "")
