"""The nearest symmetric tensor of rank one. It uses only what NumPy arrays and torch tensors have in common."""

from typing import Any


def rank1(tensor: Any) -> Any:
    """The unit vector whose power is nearest a symmetric tensor, by shifted power iterations from several starts."""
    order, side = tensor.ndim, len(tensor)
    unfolded = (tensor / ((tensor * tensor).sum() ** 0.5 + 1e-30)).reshape(side, -1)
    starts = unfolded @ unfolded.T + 1e-9
    starts = starts + 1e-3 * starts.cumsum(1) / side
    best, best_value = starts[0], -2.0
    for vector in [*starts[(-starts.diagonal()).argsort()[:8]], *-starts[: 4 * (order % 2)]]:
        vector = vector / (vector @ vector) ** 0.5
        for _ in range(2000):
            slope = unfolded
            for _ in range(order - 1):
                slope = slope.reshape(-1, side) @ vector
            previous, vector = vector, slope.reshape(side) + (order - 1) * vector
            vector = vector / (vector @ vector) ** 0.5
            if abs(vector - previous).max() < 1e-14:
                break
        if slope.reshape(side) @ vector > best_value:
            best, best_value = vector, slope.reshape(side) @ vector
    return -best if order % 2 == 0 and best[abs(best).argmax()] < 0 else best
