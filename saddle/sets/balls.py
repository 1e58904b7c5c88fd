"""Balls of the Euclidean, l1 and nuclear norms."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from saddle.atoms.arithmetic import add, sub
from saddle.atoms.kernel import kernel
from saddle.ir.arrays import TINY, Array, root, total
from saddle.ir.bounds import Domain
from saddle.ir.expr import Expr
from saddle.ir.interval import Interval
from saddle.ir.leaves import ZERO
from saddle.ir.values import Values
from saddle.sets.base import ConvexSet
from saddle.sets.simplex import along


@dataclass(frozen=True, eq=False)
class Ball(ConvexSet):
    """Within `radius` of `centre` in the Euclidean norm: the whole array, or each line along `axis`."""

    centre: Array
    radius: float
    axis: int | None = None

    norm: ClassVar[str] = "norm"
    function: ClassVar[str] = "project_ball"

    @property
    def lines(self) -> int:
        return 1 if self.axis is None else math.prod(self.shape) // self.shape[self.axis]

    def _length(self, array: Array) -> Array:
        return np.sqrt(np.sum(np.square(array), axis=self.axis, keepdims=True))

    def domain(self) -> Domain:
        whole = Domain.ball(self.centre, self.radius * (root(self.lines) if self.lines > 1 else 1))
        each = Interval.within(self.radius)
        return replace(whole, entries=Interval.point(self.centre) + each if self.centre.any() else each)

    def member(self) -> Array:
        length = self._length(self.centre)
        return self.centre * (np.maximum(length - self.radius, 0.0) / np.maximum(length, TINY))

    def project(self, point: Expr, step: Expr, values: Values) -> Expr:
        centre = values.constant("centre", self.centre) if self.centre.any() else ZERO
        radius = values.constant("radius", self.radius)
        return add(kernel(self.function, sub(point, centre), radius, axis=self.axis), centre)

    def describe(self) -> str:
        return f"in a `{self.norm}` ball of radius {self.radius:g}{along(self.axis)}"

    def commutes_with_l1(self, centre: Array) -> bool:
        return bool(np.all(centre == self.centre))


class L1Ball(Ball):
    norm = "norm1"
    function = "project_l1_ball"

    def _length(self, array: Array) -> Array:
        return np.sum(np.abs(array), axis=self.axis, keepdims=True)

    def domain(self) -> Domain:
        return replace(super().domain(), l1=total(np.abs(self.centre), self.shape) + self.radius * self.lines)


class NuclearBall(Ball):
    norm = "nuclear"
    function = "project_nuclear_ball"

    def _length(self, array: Array) -> Array:
        return np.linalg.svdvals(array).sum()

    def commutes_with_l1(self, centre: Array) -> bool:
        return False


@dataclass(frozen=True, eq=False)
class ConeInBall(ConvexSet):
    """A cone cut off by a Euclidean ball about its tip. Projecting on one and then the other is exact."""

    cone: ConvexSet
    ball: Ball

    def domain(self) -> Domain:
        return self.cone.domain() & self.ball.domain()

    def member(self) -> Array:
        return np.zeros(self.shape)

    def project(self, point: Expr, step: Expr, values: Values) -> Expr:
        return self.ball.project(self.cone.project(point, step, values), step, values)

    def describe(self) -> str:
        return f"{self.cone.describe()} and {self.ball.describe()}"

    def commutes_with_l1(self, centre: Array) -> bool:
        return self.cone.commutes_with_l1(centre) and self.ball.commutes_with_l1(centre)
