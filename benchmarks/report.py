"""Markdown for the benchmarks' output."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy
import scipy
import torch
from threadpoolctl import threadpool_info

import saddle


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    kernels = sorted({pool["architecture"] for pool in threadpool_info() if pool.get("architecture")})
    forced = ", forced by OPENBLAS_CORETYPE" if "OPENBLAS_CORETYPE" in os.environ else ""
    versions = ", ".join(f"{module.__name__} {module.__version__}" for module in (saddle, torch, numpy, scipy))
    return (
        f"{names[0] if names else platform.machine()}, {os.cpu_count()} cores, {platform.system()}, float64. "
        f"Python {platform.python_version()}, {versions}. BLAS kernel: {', '.join(kernels) or 'unknown'}{forced}."
    )
