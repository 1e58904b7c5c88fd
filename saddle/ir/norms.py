"""Upper bounds on the norms and eigenvalues of constant arrays, with margins for rounding."""

import math

import numpy as np

from saddle.ir.arrays import TINY, Array, root, rounding, times
from saddle.ir.interval import Interval

# Past this side an eigendecomposition takes seconds, and a confirmed estimate stands in for it.
LARGEST_DENSE_SIDE = 2000
# Past this side so does the confirmation, and only sums of absolute values are left.
LARGEST_FACTORED_SIDE = 6000
_LANCZOS_STEPS = 80
_CHUNK_ENTRIES = 1 << 18


def row_chunks(rows: int, columns: int) -> list[slice]:
    """Slices of rows that are small enough to copy and to stay in cache."""
    step = max(_CHUNK_ENTRIES // max(columns, 1), 512 if columns <= 2 * LARGEST_DENSE_SIDE else 1)
    return [slice(start, start + step) for start in range(0, rows, step)]


def row_norms(matrix: Array) -> Array:
    squares = np.einsum("ij,ij->i", matrix, matrix)
    if squares.min() < 1e-280:
        # Squares this small may have underflowed.
        small = np.flatnonzero(squares < 1e-280)
        squares[small] += matrix[small].any(axis=1) * (matrix.shape[1] * TINY)
    return np.sqrt(squares * (1 + rounding(matrix.shape[1])))


def product_range(matrix: Array, box: Interval) -> Interval:
    """The range of `matrix @ v` for v in a box, without a copy of the matrix."""
    ends = np.stack([np.broadcast_to(end, matrix.shape[1]) for end in (box.hi, box.lo)], axis=1)
    finite, slack = np.where(np.isinf(ends), 0.0, ends), rounding(2 * matrix.shape[1])
    sides = np.hstack([finite + slack * np.abs(finite) * [1, -1], np.isinf(ends)])
    parts = []
    for rows in row_chunks(*matrix.shape):
        positive, negative = np.maximum(matrix[rows], 0) @ sides, np.maximum(-matrix[rows], 0) @ sides
        unbounded = positive[:, 2:] + negative[:, :1:-1] > 0
        parts.append(np.where(unbounded, [np.inf, -np.inf], positive[:, :2] - negative[:, 1::-1]))
    hi, lo = np.concatenate(parts).T
    return Interval.outward(lo, hi)


def eigenvalue_range(matrix: Array) -> Interval:
    """Bounds on the eigenvalues of the symmetric part of `matrix`."""
    return Interval(-largest_eigenvalue(-matrix), largest_eigenvalue(matrix))


def largest_eigenvalue(matrix: Array) -> float:
    """An upper bound on the eigenvalues of the symmetric part of `matrix`."""
    if not np.isfinite(matrix).all():
        return math.inf
    symmetric = matrix / 2 + matrix.T / 2
    diagonal = np.diagonal(symmetric)
    beside = np.abs(symmetric - np.diag(diagonal)).sum(axis=1) * (1 + rounding(len(matrix)))
    by_discs = Interval.outward(-math.inf, float((diagonal + beside).max())).hi
    if len(matrix) > LARGEST_FACTORED_SIDE or not beside.any():
        return by_discs
    if len(matrix) > LARGEST_DENSE_SIDE:
        return min(by_discs, _confirmed_estimate(symmetric))
    eigenvalues = np.linalg.eigvalsh(symmetric)
    return min(by_discs, float(eigenvalues[-1] + 4 * rounding(len(matrix)) * np.abs(eigenvalues).max()))


def _confirmed_estimate(symmetric: Array) -> float:
    """A little more than the Lanczos estimate of the top eigenvalue, once a factorisation has shown it to be above."""
    side, unit = len(symmetric), float(np.abs(symmetric).max())
    scaled = symmetric / unit
    ritz = _ritz_values(scaled)
    top, spread = ritz[-1], ritz[-1] - ritz[0]
    for allowance in sorted([0.005 * abs(top), 0.9 * abs(top), 0.01 * spread]):
        gap = (top + allowance) * np.eye(side) - scaled
        if _has_cholesky_factor(gap):
            return float(top + allowance + 4 * rounding(side) * (np.trace(gap) + 1)) * unit
    return math.inf


def _ritz_values(symmetric: Array) -> Array:
    """The eigenvalues on a Krylov subspace, which approach the extreme ones from inside."""
    basis = np.random.default_rng(0).standard_normal((min(_LANCZOS_STEPS, len(symmetric)), len(symmetric)))
    images = np.zeros_like(basis)
    for step, vector in enumerate(basis):
        # The random part keeps the subspace growing after it has become invariant.
        vector[:] = 1e-10 * vector + images[step - 1]
        for _ in range(2):
            vector -= basis[:step] @ vector @ basis[:step]
        vector /= np.linalg.norm(vector)
        images[step] = symmetric @ vector
    return np.linalg.eigvalsh(basis @ images.T)


def _has_cholesky_factor(symmetric: Array) -> bool:
    try:
        np.linalg.cholesky(symmetric)
    except np.linalg.LinAlgError:
        return False
    return True


def is_semidefinite(matrix: Array, sizes: Array) -> bool:
    """Whether symmetric `matrix` is positive semidefinite up to the rounding of its own entries.

    `sizes` bounds the terms that were summed into each diagonal entry. Scaling by it first keeps a large block from
    hiding a small negative eigenvalue elsewhere.
    """
    used = sizes > 0
    if not np.isfinite(matrix).all() or matrix[~used].any():
        return False
    scale = 1 / np.sqrt(sizes[used])
    scaled = matrix[np.ix_(used, used)] * scale[:, None] * scale
    return _has_cholesky_factor(scaled + 16 * rounding(len(scaled)) * np.eye(len(scaled)))


def operator_norm(matrix: Array) -> float:
    """An upper bound on the largest singular value."""
    if matrix.shape[0] < matrix.shape[1]:
        matrix = matrix.T
    rows, columns = matrix.shape
    if columns > LARGEST_FACTORED_SIDE:
        by_sums = times(*(product_range(side, Interval.within(1.0)).largest for side in (matrix, matrix.T)))
        return float(root(min(by_sums, np.square(row_norms(matrix)).sum()) * (1 + rounding(rows))))
    return from_gram(matrix.T @ matrix, rows)


def from_gram(gram: Array, rows: int) -> float:
    """An upper bound on the largest singular value of a matrix with `rows` rows, from its rounded Gram matrix."""
    return float(root(largest_eigenvalue(gram) + _gram_error(gram, rows)))


def least_square_stretch(matrix: Array) -> float:
    """A lower bound on `‖matrix @ v‖² / ‖v‖²`."""
    rows, columns = matrix.shape
    if columns > min(rows, LARGEST_FACTORED_SIDE):
        return 0.0
    gram = matrix.T @ matrix
    return max(0.0, -largest_eigenvalue(-gram) - _gram_error(gram, rows))


def _gram_error(gram: Array, rows: int) -> float:
    return float(rounding(rows) * np.trace(gram) + rows * len(gram) * TINY)
