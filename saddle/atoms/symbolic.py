"""SymPy expressions back to IR. `elementwise.to_sympy` goes the other way."""

import math
from collections.abc import Mapping
from functools import lru_cache, reduce

import sympy

from saddle.atoms.arithmetic import add_all, mul, power
from saddle.atoms.smooth import cos, exp, sin
from saddle.ir.expr import Expr
from saddle.ir.leaves import literal

_NATIVE = {sympy.exp: exp, sympy.sin: sin, sympy.cos: cos}


def from_sympy(formula: sympy.Expr, symbols: Mapping[sympy.Expr, Expr]) -> Expr:
    known = dict(symbols)

    def convert(part: sympy.Expr) -> Expr:
        if part not in known:
            if not part.args:
                known[part] = literal(float(part) if part.is_real else math.nan)
            elif part.is_Add:
                known[part] = add_all([convert(term) for term in part.as_ordered_terms()])
            elif part.is_Mul:
                known[part] = reduce(mul, map(convert, part.args))
            elif part.is_Pow:
                known[part] = power(convert(part.base), float(part.exp))
            else:
                known[part] = (_NATIVE.get(part.func) or part.func.atom)(*map(convert, part.args))
        return known[part]

    return convert(formula)


@lru_cache(maxsize=4096)
def expanded_terms(formula: sympy.Expr) -> float:
    """An upper bound on how many terms expanding would give, for refusing what would take too long."""
    if formula.is_Add:
        return sum(map(expanded_terms, formula.args))
    if formula.is_Pow:
        terms, exponent = min(expanded_terms(formula.base), 1e6), math.ceil(abs(formula.exp))
        return float(min(math.comb(int(terms) + exponent - 1, exponent), 10**12))
    return min(math.prod(map(expanded_terms, formula.args), start=1.0), 1e12)


def as_one_fraction(formula: sympy.Expr) -> sympy.Expr:
    """A short sum over its common denominator, where terms that cancel are gone. A long one is left as it is.

    Calls are hidden from SymPy meanwhile: it would read `exp(0.1 * x)` as a power of degree 10¹⁵.
    """
    calls = sorted(formula.atoms(sympy.Function), key=sympy.default_sort_key)
    names = {call: sympy.Symbol(f"call{i}") for i, call in enumerate(calls)}
    plain = formula.xreplace(names)
    degrees = sum(abs(part.exp) for part in plain.atoms(sympy.Pow))
    if not plain.has(sympy.Add) or degrees > 16 or expanded_terms(plain) > 24:
        return formula
    factors = (sympy.expand(part) if part.is_Add else part for part in sympy.Mul.make_args(sympy.together(plain)))
    return sympy.Mul(*factors).xreplace({name: call for call, name in names.items()})
