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

    The truth value of an unknown verdict raises, so that it is never mistaken for either.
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
    """The best assignment found, its exact value, and whether it is proven to be the best."""

    value: Coefficient
    assignment: dict[str, Label]
    proven: bool
