"""One pass through the compiler, for one set of inputs and options."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from threadpoolctl import ThreadpoolController

from saddle.analysis.metric import estimate_hessian
from saddle.analysis.structure import find_structure
from saddle.certify.certificate import Certificate
from saddle.certify.certifier import Certifier
from saddle.certify.explain import Explanation, explain
from saddle.codegen.script import script
from saddle.codegen.solver import Solver, generate
from saddle.codegen.steps import step_fields
from saddle.errors import SaddleError
from saddle.ir.arrays import Array
from saddle.ir.problem import Problem
from saddle.options import Options
from saddle.results.files import check_writable, write_atomically
from saddle.results.result import Result

_RECURSION_LIMIT = 20_000

Watch = Callable[[int, float], None]

_thread_pools = cache(ThreadpoolController)


class Clock(dict[str, float]):
    """Seconds spent in each stage."""

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Runs a stage in the setting that the compiler needs, and times it.

        Bounds overflow to infinity on purpose, and are worked out recursively. NumPy's idle BLAS threads would spin
        for long enough to halve torch's speed, so they are not woken.
        """
        began, limit = time.perf_counter(), sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
        try:
            with np.errstate(all="ignore"), _thread_pools().limit(limits=1, user_api="blas"):
                yield
        except MemoryError:
            raise SaddleError("the model's arrays do not fit in memory") from None
        finally:
            sys.setrecursionlimit(limit)
            self[name] = self.get(name, 0.0) + time.perf_counter() - began


class Plan:
    """A model whose structure is known and whose steps are certified, ready to be solved or written out."""

    def __init__(self, problem: Problem, options: Options, clock: Clock) -> None:
        self.options, self.clock = options, clock
        with clock.stage("analyse"):
            self.structure = find_structure(problem)
            self.certifier = Certifier(self.structure, options)
            self.certificate = self.certifier.certify()
        self.accelerated = self.certifier.accelerated
        self.max_iter = options.iteration_limit(self.accelerated, self.certificate.dual_steps)

    def _solver(self, certificate: Certificate) -> Solver:
        with self.clock.stage("analyse"):
            start = self.certifier.start
            metric = estimate_hessian(self.structure, self.certifier.at_start) if self.accelerated else None
        with self.clock.stage("compile"):
            tested = self.accelerated or certificate.level == "checked"
            return generate(self.structure, "descend" if tested else "descend_ascend", start, metric)

    @cached_property
    def solver(self) -> Solver:
        return self._solver(self.certificate)

    def explain(self) -> Explanation:
        with self.clock.stage("analyse"):
            return explain(self.certifier, self.certificate)

    def _recertify(self, x: Array, y: Array, slack: float, radius: float = 0.0) -> Certificate | None:
        with Clock().stage("analyse"):
            return self.certifier.renew(x, y, slack, radius, self.certificate.note)

    def solve(self, watch: Watch | None = None) -> Result:
        from saddle.execute import execute

        solver, began = self.solver, time.perf_counter()
        fields = execute(solver, self.certificate, self._recertify, self.options, self.max_iter, watch)
        seconds = self.clock | {"solve": time.perf_counter() - began}
        return Result(**fields, method=fields["certificate"].method, accelerated=self.accelerated, seconds=seconds)

    def write(self, path: Path, inputs: list[Path]) -> tuple[Certificate, list[Path]]:
        """Writes the standalone solver. It cannot certify new regions, so it tests its steps instead."""
        certificate = self.certificate
        if certificate.level == "regional":
            with self.clock.stage("analyse"):
                certificate = self.certifier.checked(certificate.note)
        defaults = {"tol": self.options.tolerance, "max_iter": self.max_iter, "dtype": self.options.dtype}
        data_path = path.with_name(f"{path.stem}.data.npz")
        check_writable(path, inputs)
        source, archive = script(self._solver(certificate), step_fields(certificate), defaults, data_path.name)
        if archive:
            check_writable(data_path, inputs)
            write_atomically(data_path, archive)
        write_atomically(path, source.encode())
        return certificate, [path, data_path] if archive else [path]
