"""What a `data` statement asks for, and what it gets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from saddle.errors import SaddleError, did_you_mean


@dataclass(frozen=True)
class Dataset:
    """Finite numbers. A text column holds 0, 1, ..., which index its sorted `labels`, keyed by its position."""

    values: NDArray[np.float64]
    columns: tuple[str, ...] | None = None
    labels: dict[int, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Selection:
    """The `columns`, `except` and `key` clauses of a `data` statement."""

    columns: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    key: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.columns + self.excluded

    def positions(self, source: str, header: Sequence[str]) -> list[int]:
        """Where the selected columns are in `header`, in the order asked for."""
        for name in self.names:
            if name not in header:
                raise SaddleError(f"{source} has no column `{name}`", hint=suggest(name, header, "columns"))
        for name in self.columns:
            if header.count(name) > 1:
                raise SaddleError(f"{source} has {header.count(name)} columns named `{name}`", hint="rename them")
        asked = [header.index(name) for name in self.columns] or range(len(header))
        positions = [position for position in asked if header[position] not in self.excluded]
        if not positions:
            raise SaddleError(f"no column of {source} is left to read")
        return positions


def suggest(name: str, known: Sequence[str], kind: str) -> str:
    return did_you_mean(name, list(known)) or f"its {kind} are {listing(known)}"


def listing(names: Iterable[str]) -> str:
    quoted = [f"`{name}`" for name in names]
    return ", ".join(quoted if len(quoted) <= 12 else [*quoted[:12], "..."])
