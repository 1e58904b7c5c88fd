"""Saddle: a modelling language for min-max problems."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from saddle.errors import NotCertifiable, SaddleError

if TYPE_CHECKING:
    from saddle.certify.certificate import Certificate
    from saddle.model import Model, load, parse
    from saddle.results.result import Result

__version__ = "0.1.0"
__all__ = ["Certificate", "Model", "NotCertifiable", "Result", "SaddleError", "load", "parse"]


def __getattr__(name: str) -> Any:
    """Imports the compiler on first use, so that `saddle --help` need not wait for it."""
    if name not in __all__:
        raise AttributeError(f"module 'saddle' has no attribute {name!r}")
    return getattr(import_module("saddle.model"), name)
