"""SciPy's L-BFGS-B, stopped at the first evaluation that meets the accuracy."""

from collections.abc import Callable

from scipy.optimize import minimize

from benchmarks.contest import ACCURACY, Answer, Array

MEMORIES = (5, 10, 30, 100)


class _Accurate(Exception):
    pass


def lbfgs(evaluate: Callable[[Array], tuple[float, Array, float]], start: Array, memory: int) -> Answer:
    """`evaluate` gives the value, the gradient and the error. The answer counts evaluations."""
    evaluations = 0

    def objective(point: Array) -> tuple[float, Array]:
        nonlocal evaluations
        evaluations += 1
        value, gradient, error = evaluate(point)
        if error <= ACCURACY:
            raise _Accurate(point)
        return value, gradient

    try:
        options = {"maxcor": memory, "ftol": 0, "gtol": 0}
        point = minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x
    except _Accurate as accurate:
        (point,) = accurate.args
    return Answer(point, evaluations)
