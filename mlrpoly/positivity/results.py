"""What the checker and the optimizer return."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Literal

from mlrpoly.algebra.scopes.labels import Label
from mlrpoly.base.numbers.coefficients import Coefficient
from mlrpoly.errors import LimitError

OUT_OF_TIME = "The time ran out; raise timeout, or lift it with timeout=None."


def _shown(value: object) -> str:
    """Return a repr, in which a Fraction of many digits is marked as rounded."""
    if isinstance(value, Fraction) and value.denominator > 10**40:
        return f"≈{Decimal(value.numerator) / value.denominator:.6g}"
    return repr(value)


@dataclass(frozen=True)
class Positivity:
    """The verdict of `check_positivity`: true if nonnegative, and false if negative.

    The truth value of an unknown verdict raises a `LimitError`, so that it is never mistaken for
    either.

    Attributes:
        status: `"nonnegative"`, `"negative"` or `"unknown"`.
        step: the step that decided.
        witness: if negative, a state for every variable, at which the value is below -tolerance;
            and a value for every parameter, under its symbol.
        value: the exact value at the witness.
        reason: if unknown, why, and the way out.

    >>> verdict = mp.parse("1 - 2*x").check_positivity()
    >>> bool(verdict), verdict.witness, verdict.value
    (False, {'x': 1}, -1)
    """

    status: Literal["nonnegative", "negative", "unknown"]
    step: str | None = None
    witness: dict[str, Label] | None = None
    value: Coefficient = None
    reason: str | None = None

    def __bool__(self) -> bool:
        if self.status == "unknown":
            raise LimitError(
                f"The verdict is unknown, so it is neither true nor false. {self.reason}"
            )
        return self.status == "nonnegative"

    def __repr__(self) -> str:
        shown = (
            f"{name}={_shown(value)}" for name, value in vars(self).items() if value is not None
        )
        return f"Positivity({', '.join(shown)})"


@dataclass(frozen=True)
class Optimum:
    """The result of `minimize` or `maximize`.

    Attributes:
        value: the exact value at `assignment`.
        assignment: the best assignment found, with a state for every variable.
        proven: whether it is proven to be the best.
        bound: what no assignment beats, proven also when the time ran out. It equals `value` if
            that is proven.

    >>> mp.parse("1 + 2*x").maximize()
    Optimum(value=3, assignment={'x': 1}, proven=True)
    """

    value: Coefficient
    assignment: dict[str, Label]
    proven: bool
    bound: Coefficient = None

    def __post_init__(self) -> None:
        if self.proven:
            object.__setattr__(self, "bound", self.value)  # the dataclass is frozen

    def __repr__(self) -> str:
        shown = f"value={_shown(self.value)}, assignment={self.assignment!r}, proven={self.proven}"
        return f"Optimum({shown}{'' if self.proven else f', bound={_shown(self.bound)}'})"
