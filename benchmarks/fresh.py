"""Measurements of Saddle that need a process of their own."""

import importlib
import multiprocessing
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

from benchmarks.families import ROWS
from benchmarks.timing import Run, settle, timed

Measured = TypeVar("Measured")

_PROCESS = Path("/proc/self")


def in_fresh_process(measure: Callable[[str], Measured], key: str) -> Measured:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, key).result()


def first_call(key: str) -> Run:
    """Parsing is included, and imports are not."""
    family, row = ROWS[key]
    importlib.import_module("saddle.execute")
    problem = row.make(*row.size, 0)
    settle()
    return timed(family.saddle.solve, problem, {})


def extra_bytes(key: str) -> int | None:
    """How far a solve raises the peak of resident memory. None where the peak cannot be reset, as outside Linux."""
    family, row = ROWS[key]
    family.saddle.solve(row.make(*family.tiny, 0))
    problem = row.make(*row.size, 0)
    settle()
    try:
        # Drawing the data left a higher peak than the solve may reach.
        (_PROCESS / "clear_refs").write_text("5")
    except OSError:
        return None
    before = _peak_bytes()
    family.saddle.solve(problem)
    return _peak_bytes() - before


def _peak_bytes() -> int:
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", (_PROCESS / "status").read_text())
    return 1024 * int(kibibytes)
