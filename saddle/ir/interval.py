"""Interval arithmetic on arrays, rounded outward."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from saddle.ir.arrays import EPSILON, TINY, Array

# Library functions such as exp are not correctly rounded, but stay within a few units in the last place.
_MARGIN = 8 * EPSILON
_LARGEST = sys.float_info.max


@dataclass(frozen=True, eq=False)
class Interval:
    """Entrywise bounds: `lo` and `hi` are numbers or arrays that broadcast to the shape they describe."""

    lo: Any
    hi: Any

    @staticmethod
    def point(value: Any) -> "Interval":
        return Interval(value, value)

    @staticmethod
    def within(radius: Any) -> "Interval":
        return Interval(-radius, radius)

    @staticmethod
    def outward(lo: Any, hi: Any) -> "Interval":
        """An interval that holds the exact values of rounded `lo` and `hi`. Zero stays zero, and NaN is no bound."""
        if isinstance(lo, float) and isinstance(hi, float):
            lo = -math.inf if math.isnan(lo) else min(lo * (1 - math.copysign(_MARGIN, lo)), _LARGEST)
            hi = math.inf if math.isnan(hi) else max(hi * (1 + math.copysign(_MARGIN, hi)), -_LARGEST)
            return Interval(lo, hi)
        lo = np.minimum(lo * (1 - np.copysign(_MARGIN, lo)), _LARGEST)
        hi = np.maximum(hi * (1 + np.copysign(_MARGIN, hi)), -_LARGEST)
        return Interval(np.fmax(lo, -np.inf), np.fmin(hi, np.inf))

    @property
    def magnitude(self) -> Any:
        """The largest absolute value of each entry."""
        return np.maximum(-self.lo, self.hi)

    @property
    def mignitude(self) -> Any:
        """The smallest absolute value of each entry."""
        return np.maximum(np.maximum(self.lo, -self.hi), 0.0)

    @property
    def largest(self) -> float:
        return float(self.magnitude.max())

    @property
    def is_uniform(self) -> bool:
        return isinstance(self.lo, float) and isinstance(self.hi, float)

    def hull(self) -> "Interval":
        """One interval that holds every entry's."""
        return self if self.is_uniform else Interval(float(np.min(self.lo)), float(np.max(self.hi)))

    def map(self, function: Callable[[Any], Array]) -> "Interval":
        """The image under an exact, increasing function, such as a rearrangement."""
        return Interval(function(self.lo), function(self.hi))

    def increasing(self, function: Callable[[Any], Array]) -> "Interval":
        """The image under a rounded, increasing function that may underflow."""
        image = Interval.outward(function(self.lo), function(self.hi))
        return Interval(image.lo - TINY, image.hi + TINY)

    def __and__(self, other: "Interval") -> "Interval":
        """An end that is NaN gives way to the other interval's."""
        return Interval(np.fmax(self.lo, other.lo), np.fmin(self.hi, other.hi))

    def __or__(self, other: "Interval") -> "Interval":
        return Interval(np.minimum(self.lo, other.lo), np.maximum(self.hi, other.hi))

    def __neg__(self) -> "Interval":
        return Interval(-self.hi, -self.lo)

    def __abs__(self) -> "Interval":
        return Interval(self.mignitude, self.magnitude)

    def __add__(self, other: "Interval") -> "Interval":
        return Interval.outward(self.lo + other.lo, self.hi + other.hi)

    def __sub__(self, other: "Interval") -> "Interval":
        return self + -other

    def __mul__(self, other: "Interval") -> "Interval":
        for factor, rest in ((self, other), (other, self)):
            if factor.is_uniform and factor.lo == factor.hi and abs(factor.lo) == 1:
                return rest if factor.lo == 1 else -rest
        pairs = [(a, b) for a in (self.lo, self.hi) for b in (other.lo, other.hi)]
        if self.is_uniform and other.is_uniform:
            # A product that underflows keeps its sign, so that it cannot later cancel an infinity.
            corners = [a * b if a and b else 0.0 for a, b in pairs]
            corners += [math.copysign(TINY, a * b) for a, b in pairs if a and b and abs(a * b) < TINY]
            return Interval.outward(min(corners), max(corners))
        products = np.array(np.broadcast_arrays(*(np.where((a == 0) | (b == 0), 0.0, a * b) for a, b in pairs)))
        lo, hi = products.min(axis=0), products.max(axis=0)
        positive = ((self.hi > 0) & (other.hi > 0)) | ((self.lo < 0) & (other.lo < 0))
        negative = ((self.hi > 0) & (other.lo < 0)) | ((self.lo < 0) & (other.hi > 0))
        return Interval.outward(lo - TINY * negative, hi + TINY * positive)

    def __pow__(self, exponent: float) -> "Interval":
        """The range of the power over the part of the interval where it is defined."""
        if exponent < 0:
            return (self**-exponent).reciprocal()
        base = abs(self) if exponent % 2 == 0 else self if exponent % 1 == 0 else self.map(_positive_part)
        image = Interval.outward(np.power(base.lo, exponent), np.power(base.hi, exponent))
        return Interval(image.lo - TINY * (base.lo < 0), image.hi + TINY * (base.hi > 0))

    def reciprocal(self) -> "Interval":
        pole = (self.lo < 0) & (self.hi > 0)
        lo = np.where(pole | (self.hi == 0), -np.inf, np.divide(1.0, self.hi))
        hi = np.where(pole | (self.lo == 0), np.inf, np.divide(1.0, self.lo))
        return Interval.outward(lo[()], hi[()])


def _positive_part(value: Any) -> Array:
    return np.maximum(value, 0.0)


EVERYTHING = Interval(-math.inf, math.inf)
NONNEGATIVE = Interval(0.0, math.inf)
UNIT = Interval(0.0, 1.0)
ZERO = Interval(0.0, 0.0)
