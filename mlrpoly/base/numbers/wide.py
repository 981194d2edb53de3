"""Floating point with an unbounded exponent.

Over 2,000 bits a probability is near 2^-2000, far below the smallest float. Such a value is held as
a `Wide`: it keeps 53 bits like any float, and turns back into one as soon as it fits.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True, slots=True)
class Wide:
    """`mantissa * 2**exponent`, for a value that no float holds. 0.5 <= |mantissa| < 1."""

    mantissa: float
    exponent: int

    def __neg__(self) -> Wide:
        return Wide(-self.mantissa, self.exponent)

    def __abs__(self) -> Wide:
        return Wide(abs(self.mantissa), self.exponent)

    def as_integer_ratio(self) -> tuple[int, int]:
        return (Fraction(self.mantissa) * Fraction(2) ** self.exponent).as_integer_ratio()


def split(value: float | Fraction | Wide) -> tuple[float, int]:
    """`math.frexp` for a number of any size."""
    if isinstance(value, float):
        return math.frexp(value)
    if isinstance(value, Wide):
        return value.mantissa, value.exponent
    numerator, denominator = value.as_integer_ratio()
    shift = numerator.bit_length() - denominator.bit_length()
    mantissa, exponent = math.frexp((numerator << max(0, -shift)) / (denominator << max(0, shift)))
    return mantissa, exponent + shift


def join(mantissa: float, exponent: int) -> float | Wide:
    """`mantissa * 2**exponent`, as a float if a float holds it exactly."""
    if not mantissa:
        return 0.0
    mantissa, shift = math.frexp(mantissa)
    exponent += shift
    if -1074 < exponent <= 1024:
        value = math.ldexp(mantissa, exponent)
        if math.frexp(value) == (mantissa, exponent):
            return value
    return Wide(mantissa, exponent)


def exp(logarithm: float) -> float | Wide:
    """`math.exp` without underflow or overflow."""
    if abs(logarithm) < 700 or logarithm == -math.inf:
        return math.exp(logarithm)
    exponent = round(logarithm / math.log(2))
    return join(math.exp(logarithm - exponent * math.log(2)), exponent)
