"""The choices that `learn` takes. A setting left as None is tuned on held-out rows."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Literal

from mlrpoly.checks import check_amount, check_choice, check_count
from mlrpoly.errors import ArgumentError

PAPER_TERMS = 7_000


@dataclass(frozen=True)
class Factored:
    """The default: factored terms, as the average of several runs of smoothed EM.

    Each of `restarts` runs fits `size` terms, and the result has at most `max_terms` in all. Query
    time follows that number. `smoothing` is the number of pseudocounts that each term gets, and a
    `temperature` above 1 shares each row among more terms.
    """

    max_terms: int | None = 4096
    _: KW_ONLY
    size: int | None = None
    restarts: int | None = None
    smoothing: float | None = None
    temperature: float | None = None

    def __post_init__(self) -> None:
        for name in ("max_terms", "size", "restarts"):
            check_count(name, getattr(self, name))
        for name, least in (("smoothing", 1e-100), ("temperature", 1)):
            check_amount(name, value := getattr(self, name), optional=True)
            if value is not None and value < least:
                raise ArgumentError(f"{name} must be at least {least}, or None, not {value!r}.")
        if self.max_terms is not None and (self.size or 1) * (self.restarts or 1) > self.max_terms:
            raise ArgumentError(
                f"size times restarts is above max_terms={self.max_terms}. Raise max_terms."
            )


@dataclass(frozen=True)
class Grown:
    """Plain monomials, chosen by likelihood and not by frequency.

    Terms grow one indicator at a time, on rows drawn from a `Factored` fit of the table.
    """

    max_terms: int | None = PAPER_TERMS

    def __post_init__(self) -> None:
        check_count("max_terms", self.max_terms)


@dataclass(frozen=True)
class ClosedPatterns:
    """Terms from the closed patterns of the table (section 5.1 of the paper).

    `min_support` is a number of rows if it is an int, and a share of them if it is a float. Of more
    than `max_terms` patterns, the constant included, the best-supported are kept.
    """

    min_support: int | float | None = None
    max_terms: int | None = PAPER_TERMS

    def __post_init__(self) -> None:
        check_count("max_terms", self.max_terms)
        check_amount("min_support", self.min_support, optional=True)
        support = self.min_support
        if support is not None and (
            not support or (support > 1 and not isinstance(support, Integral))
        ):
            raise ArgumentError(
                "min_support must be a number of rows (an int from 1) or a share of them (a float "
                f"above 0, up to 1), not {support!r}."
            )


@dataclass(frozen=True)
class FixedSize:
    """The constant, and the monomials in `k` variables.

    `prune` is the share of all possible such monomials to drop, the least supported first.
    """

    k: int = 3
    prune: float | None = None
    max_terms: int | None = PAPER_TERMS

    def __post_init__(self) -> None:
        check_count("k", self.k, optional=False)
        check_amount("prune", self.prune, below=1, optional=True)
        check_count("max_terms", self.max_terms)


@dataclass(frozen=True)
class Approx:
    """Approx-MLR: the closed form of the paper's equation 6, in one pass over the rows."""


@dataclass(frozen=True)
class Exact:
    """Exact-MLR: coefficients of higher likelihood, from the Approx start.

    With `early_stopping`, EM takes as many steps as score best on held-out rows. Without it, the
    `solver` runs until the mean log-likelihood is proven within `tol` of its optimum. That optimum
    is sparse, overfits, and may give new rows probability 0. `"cvxopt"` is the paper's solver; it
    is far slower, and is licensed under the GPL.
    """

    early_stopping: bool = True
    tol: float = 1e-6
    solver: Literal["auto", "cvxopt"] = "auto"

    def __post_init__(self) -> None:
        check_amount("tol", self.tol)
        check_choice("solver", self.solver, "auto", "cvxopt")
        if self.solver == "cvxopt" and self.early_stopping:
            raise ArgumentError(
                'solver="cvxopt" runs to the optimum, so it needs early_stopping=False. Early '
                "stopping always takes EM steps."
            )
