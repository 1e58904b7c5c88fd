"""The best response to a cost that is linear in a matrix's inverse."""

from torch import Tensor

from saddle.runtime.kernels import eigenpairs


def solve_riccati(cost: Tensor, factor: Tensor) -> Tensor:
    """The positive definite A with `A @ cost @ A == factor @ factor'`. It is NaN unless `cost` is definite."""
    eigenvalues, vectors = eigenpairs(factor.mT @ cost @ factor)
    half = factor @ vectors * eigenvalues**-0.25
    return half @ half.mT
