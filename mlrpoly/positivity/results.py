"""What the checker and the optimizer return."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from mlrpoly.algebra.coefficients import Coefficient
from mlrpoly.algebra.labels import Label
from mlrpoly.errors import LimitError


@dataclass(frozen=True)
class Positivity:
    """The verdict of `check_positivity`: true if nonnegative, and false if negative.

    The truth value of an unknown verdict raises a `LimitError`, so that it is never mistaken for
    either.

    Attributes:
        status: `"nonnegative"`, `"negative"` or `"unknown"`.
        step: the step that decided.
        witness: if negative, a state for every variable, at which the value is below -tolerance.
        value: the exact value at the witness.
        reason: if unknown, why, and the way out.

    >>> verdict = mp.parse("1 - 2*x").check_positivity()
    >>> bool(verdict), verdict.witness, verdict.value
    (False, {'x': 1}, -1)
    """

    status: Literal["nonnegative", "negative", "unknown"]
    step: str | None = None
    """The step that decided."""
    witness: dict[str, Label] | None = None
    """If negative: a state for every variable, at which the polynomial is below -tolerance."""
    value: Coefficient = None
    """The exact value at the witness."""
    reason: str | None = None
    """If unknown: why, and the way out."""

    def __bool__(self) -> bool:
        if self.status == "unknown":
            raise LimitError(
                f"The verdict is unknown, so it is neither true nor false. {self.reason}"
            )
        return self.status == "nonnegative"

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in vars(self).items() if value is not None)
        return f"Positivity({', '.join(shown)})"


@dataclass(frozen=True)
class Optimum:
    """The result of `minimize` or `maximize`.

    Attributes:
        value: the exact value at `assignment`.
        assignment: the best assignment found, with a state for every variable.
        proven: whether it is proven to be the best.

    >>> mp.parse("1 + 2*x").maximize()
    Optimum(value=3, assignment={'x': 1}, proven=True)
    """

    value: Coefficient
    assignment: dict[str, Label]
    proven: bool
