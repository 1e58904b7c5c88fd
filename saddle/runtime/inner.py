"""The inner problem `max <g, y> - l(y)`, where it has no closed form."""

import math
from collections import deque

import torch
from torch import Tensor

from saddle.runtime.game import Game, extent, norm, square

MOST_INNER_STEPS = 3000


def ascend(game: Game, g: Tensor, y: Tensor, rho: float) -> Tensor:
    """One certified dual step."""
    return game.y.moved(y, game.dual(y).gradient() - g, rho)


class Maximiser:
    """Proximal gradient steps of Barzilai-Borwein length, under a nonmonotone descent test.

    Each step yields a subgradient of the inner problem. Its norm, the slack, is at least γ times the distance to the
    best response, however the point was found.
    """

    def __init__(self, game: Game) -> None:
        self.game = game
        self.length = 0.0

    def _cost(self, g: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The value to minimise, the size of its parts, and the gradient of its smooth part."""
        dual = self.game.dual(y)
        l, coupling = dual.l() + self.game.y.penalty(y) if self.game.y.penalty else dual.l(), torch.dot(g, y)
        return l - coupling, l.abs() + coupling.abs(), dual.gradient() - g

    def solve(self, g: Tensor, y: Tensor, wanted: float) -> tuple[Tensor, float]:
        """A point, from `y`, whose slack is at most `wanted` if rounding allows, and that slack."""
        side, epsilon = self.game.y, torch.finfo(y.dtype).eps
        guess = side.moved(self.game.respond(g), g, 0.0) if self.game.respond and not side.penalty else y
        cost, _, gradient = self._cost(g, guess)
        if guess is not y and not torch.isfinite(cost):
            cost, _, gradient = self._cost(g, guess := y)
        y, recent = guess, deque([float(cost)], maxlen=10)
        length = self.length or 0.01 * extent(y) / (float(norm(gradient) + norm(g) + side.pull) or 1.0)
        best, least, best_at = y, math.inf, 0
        for count in range(MOST_INNER_STEPS):
            ahead = side.moved(y, gradient, length)
            cost, size, ahead_gradient = self._cost(g, ahead)
            move, change = ahead - y, ahead_gradient - gradient
            subgradient = change - move / length if side.prox else ahead_gradient
            measures = cost, size, move @ move, move @ change, change @ change, norm(subgradient), norm(ahead)
            value, magnitude, moved, curved, changed, slack, reach = torch.stack(measures).tolist()
            if not value <= max(recent) - 1e-4 * moved / length + 1e3 * epsilon * magnitude or not slack < math.inf:
                length /= 4
                if length < 1e-200 or (not math.isfinite(recent[0]) and count > 50):
                    break
                continue
            # A move is known only to the rounding of the point itself.
            floor = epsilon * reach / length if side.prox else 0.0
            if slack + floor < least:
                best, least, best_at = ahead, slack + floor, count
            y, gradient = ahead, ahead_gradient
            recent.append(value)
            if curved > 0 and changed > 0:
                length = self.length = moved / curved if count % 2 else curved / changed
            else:
                length *= 10
            at_rounding = moved <= square(8 * epsilon * reach) and count > best_at + 2
            if least <= wanted or at_rounding or count > 2 * best_at + 100:
                break
        return best, least
