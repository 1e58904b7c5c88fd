"""Best responses and proxes of `temperature * Σ p (log p - log q)`."""

import math

import torch
from torch import Tensor


def gibbs(payoff: Tensor, temperature: Tensor, log_q: Tensor) -> Tensor:
    return torch.exp(payoff / temperature + (log_q - 1))


def gibbs_on_simplex(
    payoff: Tensor, temperature: Tensor, log_q: Tensor, total: float = 1.0, axis: int | None = None
) -> Tensor:
    # The reference goes in before the largest score is taken out, as the largest payoff may be where q is 0.
    scores = torch.addcmul(payoff, temperature, log_q) if log_q.ndim else payoff
    if axis is None:
        weights = torch.softmax((scores - scores.amax()).reshape(-1) / temperature, dim=0).reshape(payoff.shape)
    else:
        weights = torch.softmax((scores - scores.amax(dim=axis, keepdim=True)) / temperature, dim=axis)
    return weights if total == 1 else total * weights


def prox_entropy(point: Tensor, amount: Tensor, log_q: Tensor) -> Tensor:
    """Solves `p + amount (log p - log q + 1) = point` by Newton's method for the logarithm of `p / amount`."""
    target = point / amount + (log_q - 1 - torch.log(amount))
    reachable = target.clamp_min(-1e3)
    logarithm = torch.where(reachable > 1, torch.log(reachable), reachable)
    for _ in range(6):
        power = torch.exp(logarithm)
        logarithm = logarithm - (power + logarithm - reachable) / (power + 1)
    return amount * torch.exp(logarithm)


def prox_entropy_on_simplex(
    point: Tensor, amount: Tensor, log_q: Tensor, total: float = 1.0, axis: int | None = None
) -> Tensor:
    """Newton's method from below for the multiplier of the sum, in which the sum is convex and decreasing."""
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
