"""Distributionally robust logistic regression: Saddle's model, its peers and the rows."""

from functools import partial

from benchmarks.contest import ACCURACY, Answer, Contestant, Family, Row, parsed
from benchmarks.families import dro_scipy, dro_torch
from benchmarks.families.dro_problem import LAM, RIDGE, Dro, make_dro

MODEL = """
data A[n, d]
data b[n]
param lam = {lam}
param ridge = {ridge}

var w[d]
var p[n]

min w max p
    ridge * sumsq(w) + <softplus(-b * (A @ w)), p> - lam * {divergence}
s.t.
    p in simplex
"""
DIVERGENCES = {"kl": "kl(p, 1/n)", "chi2": "n * sumsq(p - 1/n)"}


def solve_with_saddle(problem: Dro) -> Answer:
    model = parsed(MODEL.format(lam=LAM, ridge=RIDGE, divergence=DIVERGENCES[problem.divergence]))
    result = model.solve(A=problem.A, b=problem.b, tol=ACCURACY, device="cpu")
    return Answer(result["w"], result.iterations)


_kl, _chi2 = partial(make_dro, "kl"), partial(make_dro, "chi2")
_LARGE = 100_000, 100

FAMILY = Family(
    f"Robust logistic regression, to ‖∇Φ‖ ≤ {ACCURACY:g}",
    Contestant("Saddle", solve_with_saddle),
    peers=(dro_scipy.PLAIN, dro_torch.DESCENT_ASCENT, dro_scipy.PRECONDITIONED),
    rows=(
        Row("kl-small", "KL, 1,000 × 20", _kl, (1000, 20)),
        Row("kl-large", "KL, 100,000 × 100", _kl, _LARGE, large=True),
        Row("kl-independent", "KL, 100,000 × 100, independent", partial(_kl, independent=True), _LARGE, large=True),
        Row("chi2-large", "χ², 100,000 × 100", _chi2, _LARGE, large=True),
    ),
    tiny=(120, 3),
)
