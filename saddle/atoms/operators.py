"""The operators of the language, where they do more than build one atom."""

from typing import Any

import numpy as np

from saddle.atoms.arithmetic import add, add_all, mul, neg, power
from saddle.atoms.piecewise import Abs, Maximum, RectifiedPower
from saddle.atoms.readouts import Quotient, Raised
from saddle.atoms.rearrange import Scatter, Slice, Take, broadcast
from saddle.atoms.reductions import Norm, Sum
from saddle.atoms.smooth import Exp, exp, log, one_plus_exp, sigmoid
from saddle.errors import SaddleError
from saddle.ir.arrays import Array, show_shape
from saddle.ir.expr import Expr
from saddle.ir.leaves import ZERO, literal, literal_value
from saddle.ir.values import Values

_MOST_EXPONENTS = 64


def check_broadcast(a: Expr, b: Expr) -> None:
    """Refuses `[n]` with `[n, 1]`, which NumPy would silently stretch to a table."""
    if a.ndim != b.ndim and add.shape(a.shape, b.shape) not in (a.shape, b.shape):
        raise SaddleError(
            f"shapes {show_shape(a.shape)} and {show_shape(b.shape)} would both be stretched",
            hint="take a column with `[:, 0]`, or write `a[:, None]` and `b[None, :]` if you mean a table",
        )


def divide(a: Expr, b: Expr) -> Expr:
    numerator, denominator = literal_value(a), literal_value(b)
    if denominator == 0:
        raise SaddleError("division by zero")
    if numerator is not None and denominator is not None and np.isfinite(numerator / denominator):
        return literal(numerator / denominator)
    if not a.variables and not b.variables:
        return Quotient()(a, b)
    exponent = one_plus_exp(b)
    if exponent is None:
        return mul(a, power(b, -1))
    return sigmoid(exponent) if isinstance(a.atom, Exp) and a.args[0] is exponent else mul(a, sigmoid(neg(exponent)))


def raise_to(base: Expr, exponent: Expr, values: Values) -> Expr:
    if exponent.variables:
        return exp(mul(exponent, log(base)))
    exponents = values[exponent]
    if not exponents.ndim:
        return _fixed_power(base, float(exponents))
    if not base.variables:
        return Raised()(base, exponent)
    base = broadcast(base, add.shape(base.shape, exponent.shape))
    distinct = np.unique(exponents)
    if len(distinct) > _MOST_EXPONENTS:
        raise SaddleError(f"a variable can have at most {_MOST_EXPONENTS} different exponents in one power")
    parts = []
    for value in distinct:
        where = values.constant("index", np.flatnonzero(np.broadcast_to(exponents == value, base.shape)))
        parts.append(Scatter(base.shape)(_fixed_power(Take()(base, where), value), where))
    return add_all(parts)


def _fixed_power(base: Expr, exponent: float) -> Expr:
    """A power above 1 smooths a kink away, so it is written without one."""
    if exponent > 1 and base.variables:
        rectified = RectifiedPower(float(exponent))
        if isinstance(base.atom, Norm):
            return power(Sum(base.atom.axes)(power(base.args[0], 2)), exponent / 2)
        if isinstance(base.atom, Abs):
            (x,) = base.args
            return power(x, exponent) if exponent % 2 == 0 else add(rectified(x), rectified(neg(x)))
        if isinstance(base.atom, Maximum) and ZERO in base.args:
            return rectified(base.args[base.args[0] is ZERO])
    return power(base, exponent)


def subscript(x: Expr, key: tuple[Any, ...], values: Values) -> Expr:
    """`x[key]`, for a key of whole numbers, slices, None, masks and arrays of whole numbers."""
    try:
        if any(isinstance(part, np.ndarray) or (isinstance(part, slice) and (part.step or 1) < 0) for part in key):
            picked: Array = (np.arange(x.size).reshape(x.shape) if x.variables else values[x])[key]
            result = Take()(x, values.constant("index", picked)) if x.variables else values.constant("rows", picked)
        else:
            np.broadcast_to(0, x.shape)[key]
            sizes = iter(x.shape)
            sides = [part is not None and next(sizes) for part in key]
            pairs = zip(key, sides, strict=True)
            result = Slice(tuple(part.indices(side) if isinstance(part, slice) else part for part, side in pairs))(x)
    except (IndexError, ValueError) as error:
        raise SaddleError(f"cannot index {show_shape(x.shape)}: {error}", hint="indices count from 0") from None
    if not result.size:
        raise SaddleError("this index selects nothing")
    return result
