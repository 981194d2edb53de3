"""What a learner chose, and how well it went."""

from __future__ import annotations

from dataclasses import dataclass, field
from html import escape
from itertools import islice
from typing import TypeAlias

Curve: TypeAlias = tuple[tuple[float, float], ...]
"""Pairs of a setting and the mean log-likelihood per row that it gave."""

_MOST_LINES = 55


@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    """The record of one call of `learn`.

    Attributes:
        learner: the kind of terms, and for monomials how their coefficients were fitted.
        n_rows: the training rows, each counted by its weight; under sampling weights, the
            effective sample size.
        n_terms: the terms of the model.
        log_likelihood: the mean over the training rows, in nats.
        choices: the settings used, whether given or tuned. For `"auto"`, also each family's
            held-out score and weight; for latent classes, the BIC, the AIC and the entropy. For a
            learned graph, each arc as `"parent -> child"`, with the nats per row that the network
            would lose without it. The strongest come first, and the first fifty are printed.
        curves: for each tuned setting, the held-out score of each value tried, with the gain that
            averaging more runs is expected to add. `"objective"` is the penalised training score of
            one run in each pass of EM, and `"BIC"` goes by the number of latent classes.
        converged: whether the fit met its stopping rule before its cap on iterations.
        gap: for monomials, a proven bound on how far `log_likelihood` is below the optimum.
        truncated: whether `max_terms` kept out terms that met the other settings.
        notes: remarks on the fit, as text.

    >>> report = mp.learn({"x": [0, 1, 1, 1]}, terms=mp.Factored(max_terms=1)).report
    >>> report.n_rows, report.n_terms
    (4.0, 1)
    """

    learner: str
    n_rows: float
    n_terms: int
    log_likelihood: float
    choices: dict[str, int | float | str] = field(default_factory=dict)
    curves: dict[str, Curve] = field(default_factory=dict)
    converged: bool = True
    gap: float | None = None
    truncated: bool = False
    notes: tuple[str, ...] = ()

    def _lines(self) -> list[tuple[str, str]]:
        """Return the (name, text) pairs that both the text and the HTML show."""
        facts = {
            "rows": self.n_rows,
            "terms": self.n_terms,
            "log-likelihood": self.log_likelihood,
            **dict(islice(self.choices.items(), _MOST_LINES)),
            "more in choices": max(0, len(self.choices) - _MOST_LINES) or None,
            "converged": str(self.converged),
            "gap": self.gap,
        }
        lines = [
            (name, value if isinstance(value, str) else f"{value:,.7g}")
            for name, value in facts.items()
            if value is not None
        ]
        return [*lines, *(("note", note) for note in self.notes)]

    def __repr__(self) -> str:
        lines = self._lines()
        width = max(len(name) for name, _ in lines) + 2
        return "\n".join([self.learner, *(f"  {name:<{width}}{text}" for name, text in lines)])

    def _repr_html_(self) -> str:
        return html_table(self.learner, self._lines())


def html_table(title: str, lines: list[tuple[str, str]]) -> str:
    """Return a table of names and plain text. Its classes keep MathJax away from dollar signs."""
    left = 'style="text-align: left"'
    rows = (f"<tr><th {left}>{escape(a)}</th><td {left}>{escape(b)}</td></tr>" for a, b in lines)
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(title)}</b>'
        f"<table>{''.join(rows)}</table></div>"
    )
