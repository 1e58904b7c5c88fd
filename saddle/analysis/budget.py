"""A limit on the time that one part of the analysis may take, so that a huge model gets a weaker answer quickly."""

import math
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from saddle.ir.problem import Problem

SECONDS = 3.0
# Passes over large data and its Gram matrices are work that the job needs, so they are allowed for.
_SECONDS_PER_ENTRY = 1e-6

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)
_patience: ContextVar[float] = ContextVar("patience", default=1.0)


class OutOfTime(Exception):
    pass


def budget(problem: Problem, share: float = 1.0) -> AbstractContextManager[None]:
    """It counts this thread's own time, so a busy machine does not change the answer."""
    allowed = (share * SECONDS + _SECONDS_PER_ENTRY * problem.values.entries()) * _patience.get()
    return _holding(_deadline, time.thread_time() + allowed)


def patience(factor: float) -> AbstractContextManager[None]:
    """Multiplies the budgets that start inside it."""
    return _holding(_patience, factor)


@contextmanager
def _holding(variable: ContextVar[float], value: float) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def check_time() -> None:
    if time.thread_time() > _deadline.get():
        raise OutOfTime
