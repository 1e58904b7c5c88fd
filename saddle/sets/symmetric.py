"""Symmetric matrices, with or without bounds on their eigenvalues."""

import math
from dataclasses import dataclass

import numpy as np

from saddle.atoms.kernel import kernel
from saddle.ir.arrays import Array, root, times
from saddle.ir.bounds import Domain
from saddle.ir.expr import Expr
from saddle.ir.interval import EVERYTHING, Interval
from saddle.ir.values import Values
from saddle.sets.base import ConvexSet


@dataclass(frozen=True, eq=False)
class Symmetric(ConvexSet):
    eigenvalues: Interval = EVERYTHING

    def domain(self) -> Domain:
        on_diagonal = np.eye(self.shape[0], dtype=bool)
        beside = (self.eigenvalues - self.eigenvalues).hi / 2
        lo, hi = np.where(on_diagonal, self.eigenvalues.lo, -beside), np.where(on_diagonal, self.eigenvalues.hi, beside)
        size = times(self.eigenvalues.largest, root(self.shape[0]))
        return Domain(Interval(lo, hi), l2=size, spectrum=self.eigenvalues, symmetric=True)

    def member(self) -> Array:
        return np.clip(0.0, self.eigenvalues.lo, self.eigenvalues.hi) * np.eye(self.shape[0])

    def project(self, point: Expr, step: Expr, values: Values) -> Expr:
        ends = {"lo": float(self.eigenvalues.lo), "hi": float(self.eigenvalues.hi)}
        finite = {side: end for side, end in ends.items() if math.isfinite(end)}
        return kernel("project_spectrum" if finite else "symmetric_part", point, **finite)

    def describe(self) -> str:
        lo, hi = self.eigenvalues.lo, self.eigenvalues.hi
        return "symmetric" if math.isinf(lo) else f"symmetric with eigenvalues in [{lo:g}, {hi:g}]"

    @property
    def is_cone(self) -> bool:
        return self.eigenvalues.lo in (0, -math.inf) and self.eigenvalues.hi == math.inf
