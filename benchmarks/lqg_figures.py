"""The two figures of the LQG experiment."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.contest import Array
from saddle.results.result import Result

_SAMPLES = 400
_DPI = 90


def draw_convergence(path: Path, title: str, panels: Mapping[str, Mapping[str, Result]]) -> None:
    """A panel for each heading, and in it a curve for each labelled run."""
    figure = Figure((11, 3.6), layout="constrained")
    figure.suptitle(title)
    for axes, (heading, runs) in zip(figure.subplots(1, len(panels), sharey=True), panels.items(), strict=True):
        for label, result in runs.items():
            axes.semilogy(result.history["iteration"], result.history["residual"], ".-", label=label)
        axes.set(title=heading, xlabel="iteration")
        axes.legend(fontsize="small")
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("residual")
    figure.savefig(path, dpi=_DPI)


def draw_samples(path: Path, pairs: Sequence[tuple[Array, Array]]) -> None:
    """Each pair is a true covariance and a learnt generator, in 2 or 3 dimensions."""
    figure, random = Figure((9, 4), layout="constrained"), np.random.default_rng(0)
    for place, (covariance, generator) in enumerate(pairs, 1):
        d = len(covariance)
        axes = figure.add_subplot(1, len(pairs), place, projection="3d" if d == 3 else None, title=f"d = {d}")
        for label, colour, factor in ("real", "green", np.linalg.cholesky(covariance)), ("generated", "red", generator):
            axes.plot(*factor @ random.standard_normal((d, _SAMPLES)), ".", color=colour, alpha=0.5, label=label)
    figure.axes[0].legend()
    figure.savefig(path, dpi=_DPI)
