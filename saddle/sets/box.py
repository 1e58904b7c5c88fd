"""Bounds on each entry."""

from dataclasses import dataclass

import numpy as np

from saddle.atoms.kernel import kernel
from saddle.ir.arrays import Array, Shape
from saddle.ir.bounds import Domain
from saddle.ir.expr import Expr
from saddle.ir.interval import EVERYTHING, Interval
from saddle.ir.values import Values
from saddle.sets.base import ConvexSet


@dataclass(frozen=True, eq=False)
class Box(ConvexSet):
    limits: Interval = EVERYTHING
    takes_weights = True

    @staticmethod
    def between(shape: Shape, limits: Interval) -> "Box":
        """Keeps an end that all entries share as one number."""
        return Box(shape, limits.map(lambda end: end if np.min(end) < np.max(end) else np.min(end)))

    def domain(self) -> Domain:
        return Domain(self.limits)

    def member(self) -> Array:
        return np.clip(np.zeros(self.shape), self.limits.lo, self.limits.hi)

    def project(self, point: Expr, step: Expr, values: Values) -> Expr:
        ends = {"min": ("lower", self.limits.lo), "max": ("upper", self.limits.hi)}
        finite = {side: values.constant(*end) for side, end in ends.items() if np.isfinite(end[1]).any()}
        if not finite:
            return point
        return kernel("torch.clamp" if len(finite) == 2 else f"torch.clamp_{min(finite)}", point, *finite.values())

    def describe(self) -> str:
        if self.is_everything:
            return "free"
        return f"in [{self.limits.lo:g}, {self.limits.hi:g}]" if self.limits.is_uniform else "in a box"

    @property
    def is_everything(self) -> bool:
        return bool(np.isinf(self.limits.lo).all() and np.isinf(self.limits.hi).all())

    @property
    def is_cone(self) -> bool:
        return all(np.all((end == 0) | np.isinf(end)) for end in (self.limits.lo, self.limits.hi))

    def commutes_with_l1(self, centre: Array) -> bool:
        return True
