"""The loop that every method runs in: it decides when to stop, and what to say."""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from saddle.runtime.game import Game, Progress, Recertify, Steps, extent

Method = Callable[[Game, Steps, Recertify | None, int], Iterator[Progress]]

# A run has stalled when this many checks in a row improve neither the residual nor the value.
PATIENCE = 25


@dataclass
class Solution:
    status: str
    message: str
    value: float
    residual: float
    iterations: int
    variables: dict[str, Any]
    outputs: dict[str, Any]
    history: Any
    steps: Steps


class Judge:
    """Convergence, in terms that do not change when the objective is multiplied by a constant.

    The residual must be small beside both its first value and the objective's parts, and the point must have stopped
    moving. Either test alone is fooled by a badly scaled model.
    """

    def __init__(self, first: Progress, tol: float) -> None:
        self.first, self.best, self.tol, self.idle = first, first, tol, 0
        self.epsilon = torch.finfo(first.x.dtype).eps
        self.huge = extent(first.x) * min(torch.finfo(first.x.dtype).max ** 0.3, 1e24)
        self.least_slope, self.least_value = first.slope, first.value

    def verdict(self, now: Progress) -> str | None:
        reach = extent(now.x)
        if not (reach < self.huge and math.isfinite(now.value + now.slope)):
            return "diverged"
        improved = now.slope < self.least_slope or now.value < self.least_value - 16 * self.epsilon * now.size
        self.idle = 0 if improved or now.stride > self.epsilon**0.5 * reach else self.idle + 1
        self.least_slope, self.least_value = min(self.least_slope, now.slope), min(self.least_value, now.value)
        tied = now.value <= self.best.value + 1e3 * self.epsilon * now.size
        if now.slope <= self.best.slope or (tied and now.steps.level != "none"):
            self.best = now
        scale = min(self.first.slope, max(now.size, self.tol * self.first.size))
        if now.slope <= self.tol * scale and max(now.distance, now.stride / 1000) <= self.tol * reach:
            self.best = now
            return "converged"
        return self.at_a_standstill() if self.idle >= PATIENCE else None

    def at_a_standstill(self) -> str:
        """Where rounding stops all progress, the start may have been too good to measure the residual against."""
        best, reach = self.best, extent(self.best.x)
        flat = best.slope * reach <= 100 * self.epsilon * best.size
        small = best.slope <= self.tol * max(self.first.slope, best.size / reach)
        exact = best.steps.level == "proved" and best.slope <= 1e3 * self.epsilon * (best.steps.beta or 0) * reach
        close = best.distance <= (self.tol**0.5 if small else min(1e3 * self.epsilon, self.tol)) * reach
        return "converged" if flat or ((small or exact) and close) else "stalled"


@torch.inference_mode()
def run(
    game: Game,
    method: Method,
    steps: Steps,
    tol: float,
    max_iter: int,
    time_limit: float = math.inf,
    recertify: Recertify | None = None,
    watch: Callable[[int, float], None] | None = None,
) -> Solution:
    """`watch` is told the iteration count and the share of the way to the tolerance, at each check."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if game.one_thread else threads)
    try:
        # An exact best response replaces y's start, so that needs no projection.
        game = game._replace(x=game.x.feasible(), y=game.y if steps.exact else game.y.feasible())
        return conclude(game, *follow(method(game, steps, recertify, max_iter), tol, max_iter, time_limit, watch))
    finally:
        torch.set_num_threads(threads)


def follow(
    checks: Iterator[Progress], tol: float, max_iter: int, time_limit: float, watch: Callable[[int, float], None] | None
) -> tuple[str, Progress, Any]:
    """How the run ended, its best point, and its history."""
    began, now = time.perf_counter(), next(checks)
    judge, rows = Judge(now, tol), [(0, time.perf_counter() - began, now.value, now.slope)]
    try:
        while not (ending := judge.verdict(now)):
            if now.iterations >= max_iter or rows[-1][1] > time_limit:
                ending = "iterations" if now.iterations >= max_iter else "time"
                break
            if watch and judge.least_slope:
                watch(now.iterations, (math.log(judge.least_slope) - math.log(rows[0][3])) / math.log(min(tol, 0.5)))
            now = next(checks)
            rows.append((now.iterations, time.perf_counter() - began, now.value, now.slope))
    except StopIteration:
        ending = judge.at_a_standstill()
    except KeyboardInterrupt:
        ending = "interrupted"
    columns = [("iteration", int), ("seconds", float), ("value", float), ("residual", float)]
    return ending, judge.best, np.array(rows, columns)


def conclude(game: Game, ending: str, best: Progress, history: Any) -> Solution:
    status, message = ENDINGS[ending]
    if ending == "converged" and best.steps.convex:
        status, message = "optimal", "converged; the model is convex-concave, so this is the global solution"
    value, *named = best.primal.report(best.y)
    variables, outputs = ({name: part.cpu().numpy().copy() for name, part in table.items()} for table in named)
    # The methods leave the objective's constant terms out.
    with np.errstate(all="ignore"):
        history["value"] = float(value) + game.sign * (history["value"] - best.value)
    numbers = float(value), residual(game, best), int(history["iteration"][-1])
    return Solution(status, message, *numbers, variables, outputs, history, best.steps)


ENDINGS = {
    "converged": ("stationary", "converged to a stationary point; the model is not known to be convex"),
    "diverged": ("diverged", "the iterates blew up: the objective may be unbounded, or a forced step too long"),
    "stalled": ("limit", "no step makes progress: rounding limits the accuracy, or a domain's edge blocks the way"),
    "iterations": ("limit", "reached the iteration limit"),
    "time": ("limit", "reached the time limit"),
    "interrupted": ("limit", "interrupted"),
}


def residual(game: Game, at: Progress) -> float:
    """The norm of both players' gradient mappings at a step of 1. An exact best response contributes nothing."""
    dual = 0.0 if at.steps.exact else game.y.mapping(at.y, game.dual(at.y).gradient() - at.primal.g, 1.0)
    return math.hypot(game.x.mapping(at.x, at.gradient, 1.0), dual)


def as_tensors(arrays: dict[str, Any], dtype: torch.dtype, device: torch.device | str) -> dict[str, Tensor]:
    """Shares memory with the arrays where it can. Nothing writes to them, so read-only ones are fine."""
    with warnings.catch_warnings(action="ignore"):
        shared = {
            name: torch.from_numpy(a if min(a.strides, default=0) >= 0 else a.copy()) for name, a in arrays.items()
        }
    return {name: each.to(device, dtype if each.is_floating_point() else None) for name, each in shared.items()}
