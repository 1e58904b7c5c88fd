"""Projections and proxes. With an `axis`, each line along it is treated alone; otherwise the whole array is."""

import math

import torch
from torch import Tensor

from saddle.runtime.kernels import eigenpairs, symmetric_part

# From this length, on a CPU, iterating to the simplex's threshold beats sorting for it.
LONGEST_SORTED = 300


def as_lines(array: Tensor, axis: int | None) -> Tensor:
    return array.reshape(-1) if axis is None else array.movedim(axis, -1)


def from_lines(lines: Tensor, shape: torch.Size, axis: int | None) -> Tensor:
    return lines.reshape(shape) if axis is None else lines.movedim(-1, axis)


def shrink(point: Tensor, amount: Tensor) -> Tensor:
    return point - torch.clamp(point, -amount, amount)


def project_simplex(
    point: Tensor, weights: Tensor | None = None, total: Tensor | float = 1.0, axis: int | None = None
) -> Tensor:
    """The member that minimises `Σ (member - point)² / weights`. It is `weights * relu(point / weights - level)`."""
    scale = as_lines(weights, axis) if weights is not None and weights.ndim else None
    ratios = as_lines(point, axis) if scale is None else as_lines(point, axis) / scale
    # Measured from the largest entry, the level is of the size of the total however huge the entries are.
    ratios = ratios - ratios.amax(dim=-1, keepdim=True)
    iterate = ratios.is_cpu and ratios.shape[-1] > LONGEST_SORTED
    member = (ratios - (level_by_newton if iterate else level_by_sorting)(ratios, scale, total)).clamp_min_(0)
    return from_lines(member if scale is None else member * scale, point.shape, axis)


def level_by_sorting(ratios: Tensor, scale: Tensor | None, total: Tensor | float) -> Tensor:
    ordered, order = ratios.sort(dim=-1, descending=True)
    weights = torch.ones_like(ordered) if scale is None else scale.gather(-1, order)
    return (((ordered * weights).cumsum(-1) - total) / weights.cumsum(-1)).amax(dim=-1, keepdim=True)


def level_by_newton(ratios: Tensor, scale: Tensor | None, total: Tensor | float) -> Tensor:
    """Newton's method from below on a convex, piecewise linear sum. It ends when no entry drops out."""
    level = ratios.new_zeros(*ratios.shape[:-1], 1) - total / (1 if scale is None else scale.amin(-1, keepdim=True))
    previous = None
    while True:
        above = (ratios - level).clamp_min_(0)
        active = above.sign()
        if scale is not None:
            above, active = above * scale, active * scale
        slope = active.sum(dim=-1, keepdim=True)
        level = level + ((above.sum(dim=-1, keepdim=True) - total) / slope).nan_to_num_(0.0, 0.0, 0.0)
        if previous is not None and not (slope < previous).any():
            return level
        previous = slope if previous is None else torch.minimum(slope, previous)


def project_ball(point: Tensor, radius: Tensor, axis: int | None = None) -> Tensor:
    # In units of the largest entry, the squares can neither overflow nor all vanish.
    unit = torch.linalg.vector_norm(point, math.inf, dim=axis, keepdim=True)
    direction = point / unit
    reach = radius / torch.linalg.vector_norm(direction, dim=axis, keepdim=True)
    return torch.where(unit > reach, direction * reach, point)


def project_l1_ball(point: Tensor, radius: Tensor, axis: int | None = None) -> Tensor:
    sizes = point.abs()
    return torch.minimum(project_simplex(sizes, total=radius, axis=axis), sizes).copysign(point)


def project_nuclear_ball(point: Tensor, radius: Tensor) -> Tensor:
    left, singular, right = torch.linalg.svd(torch.nan_to_num(point, 0.0, 0.0, 0.0), full_matrices=False)
    return (left * project_l1_ball(singular + 0 * point.sum(), radius)) @ right


def project_spectrum(point: Tensor, lo: float = -math.inf, hi: float = math.inf) -> Tensor:
    eigenvalues, vectors = eigenpairs(point)
    eigenvalues = eigenvalues.clamp(lo, hi)
    if lo == 0:
        # Rounding must not leave a tiny negative eigenvalue, whose inverse would be huge and of the wrong sign.
        eigenvalues = eigenvalues.clamp_min(eigenvalues[-1] * len(point) * torch.finfo(point.dtype).eps)
    return symmetric_part((vectors * eigenvalues) @ vectors.mT)
