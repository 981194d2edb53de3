"""The summary of a distribution that a notebook shows. It computes nothing, and escapes names."""

from __future__ import annotations

from mlrpoly.algebra.form import Form
from mlrpoly.errors import listing
from mlrpoly.formats.text import Writer
from mlrpoly.report import Report, html_table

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
