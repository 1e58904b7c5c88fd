"""Best responses and proxes of `temperature * Σ p (log p - log q)`."""

import math

import torch
from torch import Tensor


def gibbs(payoff: Tensor, temperature: Tensor, log_q: Tensor) -> Tensor:
    return torch.exp(payoff / temperature + (log_q - 1))


def below_largest(scores: Tensor, log_q: Tensor, axis: int | None) -> Tensor:
    """Scores measured from the largest that q allows, so that a huge offset cannot round the reference away."""
    allowed = scores.masked_fill(log_q.isneginf(), -math.inf) if log_q.ndim else scores
    return allowed - allowed.amax(dim=() if axis is None else axis, keepdim=True)


def gibbs_on_simplex(
    payoff: Tensor, temperature: Tensor, log_q: Tensor, total: float = 1.0, axis: int | None = None
) -> Tensor:
    scores = torch.addcdiv(log_q, below_largest(payoff, log_q, axis), temperature)
    weights = scores.reshape(-1).softmax(0).reshape(payoff.shape) if axis is None else scores.softmax(axis)
    return weights if total == 1 else total * weights


def prox_entropy(point: Tensor, amount: Tensor, log_q: Tensor) -> Tensor:
    """Solves `p + amount (log p - log q + 1) = point` by Newton's method for the logarithm of `p / amount`."""
    target = point / amount + (log_q - 1 - torch.log(amount))
    reachable = target.clamp_min(-1e3)
    logarithm = torch.where(reachable > 1, torch.log(reachable), reachable)
    for _ in range(6):
        power = torch.exp(logarithm)
        logarithm = logarithm - (power + logarithm - reachable) / (power + 1)
    # Where the target overflows, the entropy is too weak to move the point.
    return torch.where(target.isposinf(), point, amount * torch.exp(logarithm)).masked_fill(log_q.isneginf(), 0.0)


def prox_entropy_on_simplex(
    point: Tensor, amount: Tensor, log_q: Tensor, total: float = 1.0, axis: int | None = None
) -> Tensor:
    """Newton's method from below for the multiplier of the sum, in which the sum is convex and decreasing."""
    point = amount * below_largest(point / amount, log_q, axis) if amount.ndim else below_largest(point, log_q, axis)
    # Start where the largest entry alone is the total.
    level = (point - total) / amount + (log_q - 1 - math.log(total))
    point = point - amount * level.amax(dim=() if axis is None else axis, keepdim=True)
    for _ in range(40):
        member = prox_entropy(point, amount, log_q)
        mass = member.sum(dim=axis, keepdim=True)
        if point.is_cpu and not (mass > total * (1 + 64 * torch.finfo(point.dtype).eps)).any():
            break
        point = point - amount * (mass - total) / (member * amount / (member + amount)).sum(dim=axis, keepdim=True)
    return member * (total / mass)
